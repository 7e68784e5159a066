// What a pipeline has only on Hopper: a barrier for a cluster, and registers that change hands.

#pragma once

// Waits until every thread of the cluster has opened its inbox.
__device__ inline void await_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Whole warpgroups lower or raise the registers that each of their threads has.
template <int count>
__device__ inline void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}
template <int count>
__device__ inline void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}
