# make -C examples [MODEL=llama3_8b] [CUDA_HOME=/usr/local/cuda]
# MODEL is any generated config of packed bf16 linear layers in the `out_in` layout.
MODEL = llama3_8b
CUDA_HOME ?= /usr/local/cuda
BUILD = ../build/examples
CXXFLAGS = -std=c++17 -O2 -Wall -Wextra -I../generated

.PHONY: run
run: $(BUILD)/read_table $(BUILD)/$(MODEL)
	$(BUILD)/read_table
	$(BUILD)/$(MODEL)

$(BUILD)/read_table: read_table.cpp ../generated/bert_base.hpp
	mkdir -p $(BUILD)
	$(CXX) $(CXXFLAGS) $< -o $@

$(BUILD)/$(MODEL): transformer_layer.cpp harness.hpp ../generated/$(MODEL).hpp ../generated/gemm_tuned.hpp
	mkdir -p $(BUILD)
	$(CXX) $(CXXFLAGS) -DMODEL=$(MODEL) -isystem $(CUDA_HOME)/include $< -o $@ \
	  -L$(CUDA_HOME)/lib64 -Wl,-rpath,$(CUDA_HOME)/lib64 -lcublas -lcublasLt -lcudart
