-- For checks of the cuDNN bridge. They need LuaJIT's FFI, and neither torch nor the cudnn rock.

local ffi = require 'ffi'

ffi.cdef [[
size_t cudnnGetVersion(void);
const char *cudnnGetErrorString(int);
int cudnnCreate(void **);
int cudnnDestroy(void *);
int cudnnSetStream(void *, void *);
int cudnnCreateTensorDescriptor(void **);
int cudnnCreateFilterDescriptor(void **);
int cudnnCreateConvolutionDescriptor(void **);
int cudnnCreateActivationDescriptor(void **);
int cudnnDestroyTensorDescriptor(void *);
int cudnnDestroyConvolutionDescriptor(void *);
int cudnnDestroyActivationDescriptor(void *);
int cudnnSetTensor4dDescriptor(void *, int format, int type, int n, int c, int h, int w);
int cudnnSetFilter4dDescriptor(void *, int type, int format, int k, int c, int h, int w);
int cudnnSetConvolutionNdDescriptor(void *, int dimensions, const int *pad, const int *stride,
   const int *upscale, int mode, int type);
int cudnnGetConvolutionForwardAlgorithm(void *handle, void *x, void *w, void *convolution, void *y,
   int preference, size_t limit, int *algorithm);
int cudnnGetConvolutionForwardWorkspaceSize(void *handle, void *x, void *w, void *convolution,
   void *y, int algorithm, size_t *size);
int cudnnConvolutionForward(void *handle, const float *alpha, void *x, void *x_data, void *w,
   void *w_data, void *convolution, int algorithm, void *workspace, size_t size, const float *beta,
   void *y, void *y_data);
int cudnnSetTensorNdDescriptor(void *, int type, int rank, const int *shape, const int *strides);
int cudnnSetFilterNdDescriptor(void *, int type, int format, int rank, const int *shape);
int cudnnCreateRNNDescriptor(void **);
int cudnnSetRNNDescriptor(void *, int hidden_size, int layers, void *dropout, int input_mode,
   int direction, int cell, int type);
int cudnnGetRNNWorkspaceSize(void *handle, void *rnn, int steps, void **x, size_t *size);
int cudnnRNNForwardInference(void *handle, void *rnn, int steps, void **x, void *x_data, void *hx,
   void *hx_data, void *cx, void *cx_data, void *w, void *w_data, void **y, void *y_data, void *hy,
   void *hy_data, void *cy, void *cy_data, void *workspace, size_t size);

int cuInit(unsigned flags);
int cuGetErrorString(int, const char **);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **address, size_t size);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size);
]]

local FLOAT, NCHW, CROSS_CORRELATION, PREFER_FASTEST = 0, 0, 1, 1
local LINEAR_INPUT, ONE_WAY, LSTM = 0, 0, 2

local bridge = ffi.load('libcudnn.so.5')
local driver -- Opened only by the checks that need a GPU.

local function cudnn(name, ...)
   local status = bridge[name](...)
   if status ~= 0 then error(name .. ': ' .. ffi.string(bridge.cudnnGetErrorString(status)), 0) end
end

local function cuda(name, ...)
   local status, text = driver[name](...), ffi.new('const char *[1]')
   if status == 0 then return end
   driver.cuGetErrorString(status, text)
   error(name .. ': ' .. (text[0] ~= nil and ffi.string(text[0]) or 'error ' .. status), 0)
end

local function create(name)
   local place = ffi.new('void *[1]')
   cudnn(name, place)
   return place[0]
end

local function use_first_gpu()
   driver = ffi.load('libcuda.so.1')
   local device, context = ffi.new('int[1]'), ffi.new('void *[1]')
   cuda('cuInit', 0)
   cuda('cuDeviceGet', device, 0)
   cuda('cuDevicePrimaryCtxRetain', context, device[0])
   cuda('cuCtxSetCurrent', context[0])
end

-- Nothing is freed: each check is a process of its own.
local function allocate(bytes)
   local address = ffi.new('void *[1]')
   cuda('cuMemAlloc_v2', address, math.max(bytes, 1))
   return address[0]
end

local function upload(values)
   local address = allocate(4 * #values)
   cuda('cuMemcpyHtoD_v2', address, ffi.new('float[?]', #values, values), 4 * #values)
   return address
end

local function download(address, count)
   local floats, values = ffi.new('float[?]', count), {}
   cuda('cuMemcpyDtoH_v2', floats, address, 4 * count)
   for i = 1, count do values[i] = floats[i - 1] end
   return values
end

local function wave(count, frequency)
   local values = {}
   for i = 1, count do values[i] = math.sin(frequency * i) end
   return values
end

-- One square image and square filters, with no padding.
local PLANES, FILTERS, SIDE, KERNEL = 2, 3, 6, 3
local OUTPUT_SIDE = SIDE - KERNEL + 1

local function convolve_on_cpu(image, weights)
   local function output(filter, row, column)
      local sum = 0
      for plane = 0, PLANES - 1 do
         for i = 0, KERNEL - 1 do
            for j = 0, KERNEL - 1 do
               sum = sum + image[(plane * SIDE + row + i) * SIDE + column + j + 1]
                  * weights[((filter * PLANES + plane) * KERNEL + i) * KERNEL + j + 1]
            end
         end
      end
      return sum
   end
   local values = {}
   for filter = 0, FILTERS - 1 do
      for row = 0, OUTPUT_SIDE - 1 do
         for column = 0, OUTPUT_SIDE - 1 do values[#values + 1] = output(filter, row, column) end
      end
   end
   return values
end

local function convolve_on_gpu(image, weights)
   use_first_gpu()
   local handle = create('cudnnCreate')
   local x, y = create('cudnnCreateTensorDescriptor'), create('cudnnCreateTensorDescriptor')
   local w = create('cudnnCreateFilterDescriptor')
   local convolution = create('cudnnCreateConvolutionDescriptor')
   local zeros, ones = ffi.new('int[2]', 0, 0), ffi.new('int[2]', 1, 1)
   cudnn('cudnnSetTensor4dDescriptor', x, NCHW, FLOAT, 1, PLANES, SIDE, SIDE)
   cudnn('cudnnSetTensor4dDescriptor', y, NCHW, FLOAT, 1, FILTERS, OUTPUT_SIDE, OUTPUT_SIDE)
   cudnn('cudnnSetFilter4dDescriptor', w, FLOAT, NCHW, FILTERS, PLANES, KERNEL, KERNEL)
   cudnn('cudnnSetConvolutionNdDescriptor', convolution, 2, zeros, ones, ones, CROSS_CORRELATION,
         FLOAT)

   local algorithm, size = ffi.new('int[1]'), ffi.new('size_t[1]')
   cudnn('cudnnGetConvolutionForwardAlgorithm', handle, x, w, convolution, y, PREFER_FASTEST, 0,
         algorithm)
   cudnn('cudnnGetConvolutionForwardWorkspaceSize', handle, x, w, convolution, y, algorithm[0],
         size)

   local count = FILTERS * OUTPUT_SIDE ^ 2
   local output = allocate(4 * count)
   cudnn('cudnnConvolutionForward', handle, ffi.new('float[1]', 1), x, upload(image),
         w, upload(weights), convolution, algorithm[0], allocate(tonumber(size[0])), size[0],
         ffi.new('float[1]', 0), y, output)
   return download(output, count)
end

-- One sequence through one layer. The flat weights hold each gate's matrix for the input, then
-- each one's for the hidden state, and then their biases in the same order.
local STEPS, INPUTS, HIDDEN, GATES = 4, 3, 5, 4
local ROWS = GATES * HIDDEN
local LSTM_WEIGHTS = ROWS * (INPUTS + HIDDEN + 2)

local function lstm_on_cpu(input, weights)
   local function sigmoid(value) return 1 / (1 + math.exp(-value)) end
   local output, cell = {}, {}
   for step = 0, STEPS - 1 do
      local function gate(number, unit)
         local row, biases = number * HIDDEN + unit - 1, ROWS * (INPUTS + HIDDEN)
         local sum = weights[biases + row + 1] + weights[biases + ROWS + row + 1]
         for i = 1, INPUTS do sum = sum + weights[row * INPUTS + i] * input[step * INPUTS + i] end
         for i = 1, HIDDEN do
            local before = output[(step - 1) * HIDDEN + i] or 0
            sum = sum + weights[ROWS * INPUTS + row * HIDDEN + i] * before
         end
         return sum
      end
      for unit = 1, HIDDEN do
         cell[unit] = sigmoid(gate(0, unit)) * math.tanh(gate(2, unit))
            + sigmoid(gate(1, unit)) * (cell[unit] or 0)
         output[step * HIDDEN + unit] = sigmoid(gate(3, unit)) * math.tanh(cell[unit])
      end
   end
   return output
end

local function lstm_on_gpu(input, weights)
   local function ints(...) return ffi.new('int[3]', ...) end
   local function tensor(rows, columns)
      local descriptor = create('cudnnCreateTensorDescriptor')
      cudnn('cudnnSetTensorNdDescriptor', descriptor, FLOAT, 3, ints(1, rows, columns),
            ints(rows * columns, columns, 1))
      return descriptor
   end
   use_first_gpu()
   local handle, rnn = create('cudnnCreate'), create('cudnnCreateRNNDescriptor')
   local w, state = create('cudnnCreateFilterDescriptor'), tensor(1, HIDDEN)
   local x, y = ffi.new('void *[?]', STEPS), ffi.new('void *[?]', STEPS)
   for step = 0, STEPS - 1 do x[step], y[step] = tensor(INPUTS, 1), tensor(HIDDEN, 1) end
   cudnn('cudnnSetRNNDescriptor', rnn, HIDDEN, 1, nil, LINEAR_INPUT, ONE_WAY, LSTM, FLOAT)
   cudnn('cudnnSetFilterNdDescriptor', w, FLOAT, NCHW, 3, ints(#weights, 1, 1))

   local size, output = ffi.new('size_t[1]'), allocate(4 * STEPS * HIDDEN)
   cudnn('cudnnGetRNNWorkspaceSize', handle, rnn, STEPS, x, size)
   cudnn('cudnnRNNForwardInference', handle, rnn, STEPS, x, upload(input), state, nil, state, nil,
         w, upload(weights), y, output, state, nil, state, nil, allocate(tonumber(size[0])),
         size[0])
   return download(output, STEPS * HIDDEN)
end

--- Turns to the bridge for this major version, and returns the version that it reports. It needs
--- neither a GPU nor the real cuDNN.
function open_bridge(major)
   bridge = ffi.load('libcudnn.so.' .. major)
   return tonumber(bridge.cudnnGetVersion())
end

--- Raises unless the real cuDNN answers. It needs no GPU.
function backend_opens()
   cudnn('cudnnDestroyTensorDescriptor', create('cudnnCreateTensorDescriptor'))
end

--- Returns what the GPU makes of a small convolution, and what it should.
function one_convolution()
   local image, weights = wave(PLANES * SIDE ^ 2, 0.7), wave(FILTERS * PLANES * KERNEL ^ 2, 1.3)
   return convolve_on_gpu(image, weights), convolve_on_cpu(image, weights)
end

--- The same for a small LSTM.
function one_lstm()
   local input, weights = wave(STEPS * INPUTS, 0.7), wave(LSTM_WEIGHTS, 1.3)
   return lstm_on_gpu(input, weights), lstm_on_cpu(input, weights)
end

--- Leaves a handle and the descriptors of 40 layers to their finalisers, as a script that uses the
--- rock does. Those run in no fixed order when the state closes, and each sets the stream first.
function keep_a_network()
   local handle = ffi.new('void *[1]')
   local function kept(kind, place)
      cudnn('cudnnCreate' .. kind, place)
      return ffi.gc(place, function()
         bridge.cudnnSetStream(handle[0], nil)
         cudnn('cudnnDestroy' .. kind, place[0])
      end)
   end
   network = {kept('', handle)}
   for _ = 1, 20 do
      for _, kind in ipairs{'Convolution', 'Tensor', 'Activation', 'Tensor'} do
         table.insert(network, kept(kind .. 'Descriptor', ffi.new('void *[1]')))
      end
   end
end
