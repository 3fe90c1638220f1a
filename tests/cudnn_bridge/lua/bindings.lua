-- The old declarations, and the habits of the cudnn rock in using them. BRANCH is 5, 6 or 7.

local ffi = require 'ffi'
local gpu = require 'gpu'

local major = tonumber(os.getenv('BRANCH') or 5)

ffi.cdef [[
typedef void *Handle, *Descriptor;
typedef const void *In;
typedef void *Out;
typedef enum { FLOAT, DOUBLE, HALF } Type;
typedef enum { NCHW } Format;
typedef enum { DROP_NAN, PROPAGATE_NAN } Nan;
typedef enum { CONVOLUTION, CROSS_CORRELATION } ConvolutionMode;
typedef enum { NO_WORKSPACE, PREFER_FASTEST, WITHIN_LIMIT } Preference;
typedef enum { MAX, AVERAGE_WITH_PADDING, AVERAGE_WITHOUT_PADDING } PoolingMode;
typedef enum { SIGMOID, RELU, TANH, CLIPPED_RELU } ActivationMode;
typedef enum { FAST, ACCURATE, LOG } SoftmaxAlgorithm;
typedef enum { INSTANCE, CHANNEL } SoftmaxMode;
typedef enum { PER_ACTIVATION, SPATIAL } BatchMode;
typedef enum { ACROSS_CHANNELS } LrnMode;

const char *cudnnGetErrorString(int);
int cudnnCreate(Handle *);
int cudnnDestroy(Handle);
int cudnnSetStream(Handle, void *);
int cudnnSetTensorNdDescriptor(Descriptor, Type, int, const int *shape, const int *strides);
int cudnnSetFilterNdDescriptor(Descriptor, Type, Format, int, const int *shape);
int cudnnGetFilterNdDescriptor(Descriptor, int room, int *, int *, int *, int *shape);
int cudnnAddTensor(Handle, In, Descriptor, In, In, Descriptor, Out);

int cudnnSetConvolutionNdDescriptor(Descriptor, int, const int *pad, const int *stride,
   const int *dilation, ConvolutionMode, Type);
int cudnnSetConvolutionMathType(Descriptor, int);
int cudnnSetConvolutionGroupCount(Descriptor, int);
int cudnnGetConvolutionNdForwardOutputDim(Descriptor, Descriptor, Descriptor, int, int *);
int cudnnConvolutionBackwardBias(Handle, In, Descriptor, In, In, Descriptor, Out);

int cudnnSetPoolingNdDescriptor(Descriptor, PoolingMode, Nan, int, const int *window,
   const int *pad, const int *stride);
int cudnnPoolingForward(Handle, Descriptor, In, Descriptor, In, In, Descriptor, Out);
int cudnnPoolingBackward(Handle, Descriptor, In, Descriptor, In, Descriptor, In, Descriptor, In,
   In, Descriptor, Out);

int cudnnSetActivationDescriptor(Descriptor, ActivationMode, Nan, double ceiling);
int cudnnActivationForward(Handle, Descriptor, In, Descriptor, In, In, Descriptor, Out);
int cudnnActivationBackward(Handle, Descriptor, In, Descriptor, In, Descriptor, In, Descriptor, In,
   In, Descriptor, Out);

int cudnnSoftmaxForward(Handle, SoftmaxAlgorithm, SoftmaxMode, In, Descriptor, In, In, Descriptor,
   Out);
int cudnnSoftmaxBackward(Handle, SoftmaxAlgorithm, SoftmaxMode, In, Descriptor, In, Descriptor, In,
   In, Descriptor, Out);

int cudnnSetLRNDescriptor(Descriptor, unsigned size, double alpha, double beta, double k);
int cudnnLRNCrossChannelForward(Handle, Descriptor, LrnMode, In, Descriptor, In, In, Descriptor,
   Out);
int cudnnLRNCrossChannelBackward(Handle, Descriptor, LrnMode, In, Descriptor, In, Descriptor, In,
   Descriptor, In, In, Descriptor, Out);

int cudnnBatchNormalizationForwardTraining(Handle, BatchMode, In, In, Descriptor, In, Descriptor,
   Out, Descriptor, In, In, double momentum, Out, Out, double epsilon, Out, Out);
int cudnnBatchNormalizationForwardInference(Handle, BatchMode, In, In, Descriptor, In, Descriptor,
   Out, Descriptor, In, In, In, In, double epsilon);
int cudnnBatchNormalizationBackward(Handle, BatchMode, In, In, In, In, Descriptor, In, Descriptor,
   In, Descriptor, Out, Descriptor, In, Out, Out, double epsilon, In, In);

typedef Descriptor *Steps;
int cudnnDropoutGetStatesSize(Handle, size_t *);
int cudnnSetDropoutDescriptor(Descriptor, Handle, float, Out, size_t, unsigned long long seed);
int cudnnSetRNNDescriptor(Descriptor, int hidden, int layers, Descriptor dropout, int input_mode,
   int direction, int cell, Type);
int cudnnSetRNNDescriptor_v6(Handle, Descriptor, int hidden, int layers, Descriptor dropout,
   int input_mode, int direction, int cell, int algorithm, Type);
int cudnnGetRNNParamsSize(Handle, Descriptor, Descriptor, size_t *, Type);
int cudnnGetRNNWorkspaceSize(Handle, Descriptor, int, Steps, size_t *);
int cudnnGetRNNTrainingReserveSize(Handle, Descriptor, int, Steps, size_t *);
int cudnnGetRNNLinLayerMatrixParams(Handle, Descriptor, int, Descriptor, Descriptor, In, int,
   Descriptor, void **);
int cudnnGetRNNLinLayerBiasParams(Handle, Descriptor, int, Descriptor, Descriptor, In, int,
   Descriptor, void **);
int cudnnRNNForwardInference(Handle, Descriptor, int, Steps, In, Descriptor, In, Descriptor, In,
   Descriptor, In, Steps, Out, Descriptor, Out, Descriptor, Out, Out, size_t);
int cudnnRNNForwardTraining(Handle, Descriptor, int, Steps, In, Descriptor, In, Descriptor, In,
   Descriptor, In, Steps, Out, Descriptor, Out, Descriptor, Out, Out, size_t, Out, size_t);
int cudnnRNNBackwardData(Handle, Descriptor, int, Steps, In, Steps, In, Descriptor, In, Descriptor,
   In, Descriptor, In, Descriptor, In, Descriptor, In, Steps, Out, Descriptor, Out, Descriptor, Out,
   Out, size_t, Out, size_t);
int cudnnRNNBackwardWeights(Handle, Descriptor, int, Steps, In, Descriptor, In, Steps, In, Out,
   size_t, Descriptor, Out, Out, size_t);
]]

ffi.cdef(('typedef struct { int algorithm, status; float time; size_t memory; %s } Result;')
   :format(major >= 6 and 'int determinism, reserved[4];' or ''))

for kind in ('Tensor Filter Convolution Pooling Activation LRN Dropout RNN'):gmatch('%S+') do
   ffi.cdef(('int cudnnCreate%sDescriptor(Descriptor *);'):format(kind))
   ffi.cdef(('int cudnnDestroy%sDescriptor(Descriptor);'):format(kind))
end

-- Each pass of a convolution takes two operands, the convolution and a result, in that order.
for _, pass in ipairs{'Forward', 'BackwardFilter', 'BackwardData'} do
   ffi.cdef((([[
   int cudnnGetConvolution@Algorithm(Handle, Descriptor, Descriptor, Descriptor, Descriptor,
      Preference, size_t limit, int *algorithm);
   int cudnnGetConvolution@WorkspaceSize(Handle, Descriptor, Descriptor, Descriptor, Descriptor,
      int algorithm, size_t *);
   int cudnnFindConvolution@Algorithm(Handle, Descriptor, Descriptor, Descriptor, Descriptor,
      int room, int *count, Result *);
   int cudnnFindConvolution@AlgorithmEx(Handle, Descriptor, In, Descriptor, In, Descriptor,
      Descriptor, Out, int room, int *count, Result *, Out workspace, size_t);
   int cudnnConvolution@(Handle, In, Descriptor, In, Descriptor, In, Descriptor, int algorithm,
      Out workspace, size_t, In, Descriptor, Out);
   ]]):gsub('@', pass)))
end

local cudnn = {library = ffi.load('libcudnn.so.' .. major), major = major}

local function check(name, status)
   if status == 0 then return end
   error(name .. ': ' .. ffi.string(cudnn.library.cudnnGetErrorString(status)))
end

local handle = ffi.new('Handle[1]')
check('cudnnCreate', cudnn.library.cudnnCreate(handle))
cudnn.handle = handle[0]

--- The rock sets the stream before every call.
function cudnn.call(name, ...)
   cudnn.library.cudnnSetStream(cudnn.handle, nil)
   check(name, cudnn.library[name](...))
end

-- It leaves the handle and every descriptor to finalisers. Here all live until the state closes.
cudnn.kept = {ffi.gc(handle, function() cudnn.call('cudnnDestroy', handle[0]) end)}

--- The same for a function that takes the handle first.
function cudnn.run(name, ...) cudnn.call(name, cudnn.handle, ...) end

function cudnn.ints(values) return ffi.new('int[?]', #values, values) end

function cudnn.scalar(value, type)
   return ffi.new(type == 'DOUBLE' and 'double[1]' or 'float[1]', value)
end

function cudnn.create(kind)
   local place = ffi.new('Descriptor[1]')
   cudnn.call('cudnnCreate' .. kind .. 'Descriptor', place)
   local function destroy() cudnn.call('cudnnDestroy' .. kind .. 'Descriptor', place[0]) end
   table.insert(cudnn.kept, ffi.gc(place, destroy))
   return place[0]
end

--- Creates a descriptor and sets it.
function cudnn.describe(kind, ...)
   local descriptor = cudnn.create(kind)
   local any_rank = (kind == 'Activation' or kind == 'LRN') and '' or 'Nd'
   cudnn.call('cudnnSet' .. kind .. any_rank .. 'Descriptor', descriptor, ...)
   return descriptor
end

--- With `groups`, it describes one group's channels, with the strides of the whole array.
function cudnn.tensor(array, groups)
   local shape, strides, step = {unpack(array.shape)}, {}, 1
   for i = #shape, 1, -1 do strides[i], step = step, step * shape[i] end
   shape[2] = shape[2] / (groups or 1)
   return cudnn.describe('Tensor', array.type, #shape, cudnn.ints(shape), cudnn.ints(strides))
end

local ROOM, TRIAL_WORKSPACE = 10, 2 ^ 28

local function estimate(pass, preference, limit, a, b, convolution, c)
   local algorithm, size = ffi.new('int[1]'), ffi.new('size_t[1]')
   local prefix = 'cudnnGetConvolution' .. pass
   cudnn.run(prefix .. 'Algorithm', a, b, convolution, c, preference, limit, algorithm)
   cudnn.run(prefix .. 'WorkspaceSize', a, b, convolution, c, algorithm[0], size)
   return algorithm[0], tonumber(size[0])
end

--- Gives a pass's algorithm and the size of its workspace. `how` is the rock's setting: 'default',
--- 'fastest', 'benchmark' or 'findEx'. Each of a, b and c has a `descriptor` and `data`.
function cudnn.choose(how, pass, limit, a, b, convolution, c)
   if how == 'default' or how == 'fastest' then
      local frugal = pass == 'Forward' and 'WITHIN_LIMIT' or 'NO_WORKSPACE'
      return estimate(pass, how == 'fastest' and 'PREFER_FASTEST' or frugal, limit,
                      a.descriptor, b.descriptor, convolution, c.descriptor)
   end

   local count, results = ffi.new('int[1]'), ffi.new('Result[?]', ROOM)
   local find = 'cudnnFindConvolution' .. pass .. 'Algorithm'
   if how == 'benchmark' then
      cudnn.run(find, a.descriptor, b.descriptor, convolution, c.descriptor, ROOM, count, results)
   else
      local scratch = gpu.random(c.shape, c.type) -- The trials overwrite their result.
      cudnn.run(find .. 'Ex', a.descriptor, a.data, b.descriptor, b.data, convolution, c.descriptor,
                scratch.data, ROOM, count, results, gpu.allocate(TRIAL_WORKSPACE), TRIAL_WORKSPACE)
   end
   for i = 0, count[0] - 1 do
      if results[i].status == 0 then return results[i].algorithm, tonumber(results[i].memory) end
   end
   error(find .. ' found nothing')
end

return cudnn
