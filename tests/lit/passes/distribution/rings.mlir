// RUN: fleet-opt %s -fleet-assign-rings -fleet-verify-roles | FileCheck %s --check-prefixes=CHECK,ONE
// RUN: fleet-opt %s -fleet-assign-rings=rings=2 -fleet-verify-roles | FileCheck %s --check-prefixes=CHECK,TWO
// RUN: fleet-opt %s -fleet-fp16-allreduce -fleet-coalesce-collectives | FileCheck %s --check-prefix=HALF
// RUN: not fleet-opt %s -fleet-assign-rings=rings=0 2>&1 | FileCheck %s --check-prefix=NONE

// NONE: nccl_comm_num must be from 1 to 16

fleet.group @trainers size 3
fleet.role @trainer of @trainers ranks 0 to 3 {
  // CHECK:      fleet.open_ring 4 over @trainers ranks [0, 2]
  // CHECK-NEXT: fleet.open_ring 5 over @trainers {rpc}
  // TWO-NEXT:   fleet.open_ring 6 over @trainers {rpc}
  // CHECK-NEXT: }
  fleet.func @startup {
    fleet.open_ring 4 over @trainers ranks [0, 2]
  }
  // CHECK: fleet.all_reduce sum over @trainers ("loss"
  // CHECK: fleet.all_reduce sum over @trainers ring 5 ("a@GRAD"
  // ONE:   fleet.all_reduce sum over @trainers ("b@GRAD"
  // TWO:   fleet.all_reduce sum over @trainers ring 6 ("b@GRAD"
  // CHECK: fleet.barrier over @trainers
  // CHECK: fleet.reduce_scatter over @trainers ("sum" = %{{.*}} : tensor<6xf32>) -> tensor<2xf32>

  // HALF:      fleet.all_reduce sum over @trainers ("loss"
  // HALF-NEXT: fleet.all_reduce sum half over @trainers (
  // HALF-NEXT:   "a@GRAD"
  // HALF-NEXT:   "b@GRAD"
  fleet.func @main {
    %x = fleet.constant 1.0 : tensor<6xf32>
    %loss = fleet.all_reduce sum over @trainers ("loss" = %x : tensor<6xf32>)
    %a = fleet.all_reduce sum over @trainers ("a@GRAD" = %x : tensor<6xf32>)
    %y = fleet.exp %x : tensor<6xf32> {backward}
    %b = fleet.all_reduce sum over @trainers ("b@GRAD" = %y : tensor<6xf32>)
    %sum = fleet.add %a, %b : tensor<6xf32>
    fleet.barrier over @trainers
    %part = fleet.reduce_scatter over @trainers ("sum" = %sum : tensor<6xf32>) -> tensor<2xf32>
  }
}
