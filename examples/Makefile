# make -C examples [MODEL=llama3_8b] [CUDA_HOME=/usr/local/cuda] [LIBRARY_ONLY=1]
# make -C examples dispatch
# MODEL is any generated config of packed bf16 linear layers in the `out_in` layout, with no epilogue.
# LIBRARY_ONLY leaves the generated kernels out, and so needs no nvcc.
MODEL = llama3_8b
CUDA_HOME ?= /usr/local/cuda
BUILD = ../build/examples
GENERATED = ../generated
CXXFLAGS = -std=c++17 -O2 -Wall -Wextra -I$(GENERATED)

ifdef LIBRARY_ONLY
program = $(BUILD)/$(MODEL)_library_only
CXXFLAGS += -DLIBRARY_ONLY
else
program = $(BUILD)/$(MODEL)
kernels = $(BUILD)/$(MODEL)_kernels.o
endif

compile = $(CXX) $(CXXFLAGS) -isystem $(CUDA_HOME)/include $(filter %.cpp %.o,$^) -o $@ \
          -L$(CUDA_HOME)/lib64 -Wl,-rpath,$(CUDA_HOME)/lib64 -lcublas -lcublasLt -lcudart

.PHONY: run build dispatch
run: build
	$(BUILD)/read_table
	$(program)

build: $(BUILD)/read_table $(program)

$(BUILD)/read_table: read_table.cpp $(GENERATED)/bert_base.hpp | $(BUILD)
	$(CXX) $(CXXFLAGS) $< -o $@

$(BUILD)/%_kernels.o: $(GENERATED)/%_kernels.cu | $(BUILD)
	$(CUDA_HOME)/bin/nvcc -std=c++17 -arch=native -c $< -o $@

$(program): transformer_layer.cpp harness.hpp $(GENERATED)/$(MODEL).hpp $(GENERATED)/gemm_tuned.hpp \
            $(kernels) | $(BUILD)
	$(compile) -DMODEL=$(MODEL)

dispatch: $(BUILD)/dispatch_cost
	$<

$(BUILD)/dispatch_cost: dispatch_cost.cpp harness.hpp $(GENERATED)/llama3_8b.hpp \
                        $(GENERATED)/gemm_tuned.hpp $(BUILD)/llama3_8b_kernels.o | $(BUILD)
	$(compile)

$(BUILD):
	mkdir -p $@
