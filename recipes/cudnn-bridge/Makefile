# make CUDNN_LIBRARY=/path/to/libcudnn.so.9 [CUBLASLT_LIBRARY=/path/to/libcublasLt.so.12]
# By default, cuBLASLt is that of the toolkit in CUDA_HOME.
# The libraries that it makes belong in one folder. No header of CUDA or cuDNN is needed.

CFLAGS ?= -O2
BRIDGES := libcudnn.so.5 libcudnn.so.6 libcudnn.so.7
SOURCES := activation.c algorithms.c backend.c convolution.c handles.c rnn.c status.c unchanged.c
CUBLASLT_LIBRARY ?= $(if $(CUDA_HOME),$(firstword \
    $(wildcard $(foreach folder,lib64 lib lib/*,$(CUDA_HOME)/$(folder)/libcublasLt.so))))
export CUDNN_LIBRARY CUBLASLT_LIBRARY

# cuDNN opens cuBLASLt by name when it first convolves, and ends the process if that fails.
# cuDNN 8 links cuBLAS too, and the two must be of one release.
CUBLAS := $(if $(CUBLASLT_LIBRARY),"$$CUBLASLT_LIBRARY" -L"$$toolkit" \
    $$(test -e "$$toolkit/libcublas.so" && echo -lcublas) -Xlinker -rpath -Xlinker "$$toolkit")

.PHONY: all clean
all: $(BRIDGES) libcudnn-bridge-anchor.so

# A bridge is never unloaded, so that it knows its handles for as long as cuDNN has them.
$(BRIDGES): libcudnn.so.%: $(SOURCES) $(wildcard *.h *.def) exports.map
	$(CC) -std=gnu11 -Wall -Wextra -DMAJOR=$* $(CFLAGS) -shared -fPIC -pthread $(LDFLAGS) -o $@ \
	    $(SOURCES) -Wl,-soname,$@ -Wl,-z,nodelete -Wl,--version-script=exports.map -ldl

# Links cuDNN and its parts. The shell lists them, because make cannot handle a path with a space.
# cuDNN may have a second cuBLAS beside it, so the toolkit is searched first, unless it has a cuDNN.
libcudnn-bridge-anchor.so: anchor.c
	@test -f "$$CUDNN_LIBRARY" || \
	    { echo "CUDNN_LIBRARY must be the path of libcudnn.so.8 or libcudnn.so.9" >&2; exit 1; }
	folder=$$(CDPATH= cd "$$(dirname "$$CUDNN_LIBRARY")" && pwd); \
	parts=$$(cd "$$folder" && ls | grep -x "libcudnn_.*\.so\.$${CUDNN_LIBRARY##*.}"); \
	toolkit=$$(dirname "$${CUBLASLT_LIBRARY:-$$folder/.}"); \
	if test -e "$$toolkit/$${CUDNN_LIBRARY##*/}"; then first=$$folder; else first=$$toolkit; fi; \
	$(CC) -shared -fPIC -o $@ anchor.c -Wl,-soname,$@ -L"$$folder" $(LDFLAGS) \
	    -Wl,--disable-new-dtags -Xlinker -rpath -Xlinker "$$first" \
	    -Xlinker -rpath -Xlinker "$$folder" \
	    -Wl,--no-as-needed $$(printf ' -l:%s' "$${CUDNN_LIBRARY##*/}" $$parts) $(CUBLAS)

clean:
	rm -f $(BRIDGES) libcudnn-bridge-anchor.so
