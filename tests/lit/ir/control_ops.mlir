// RUN: fleet-opt %s -split-input-file -verify-diagnostics | %reparse | FileCheck %s

// CHECK-LABEL: fleet.func @main
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %go = fleet.constant 1.0 : tensor<i1>
  // CHECK: fleet.while %{{.*}} carry(%{{.*}}) : (tensor<?x4xf32>) -> (tensor<?x4xf32>)
  %last = fleet.while %go carry(%x) : (tensor<?x4xf32>) -> (tensor<?x4xf32>) {
  ^round(%a: tensor<?x4xf32>):
    fleet.yield %a, %go : tensor<?x4xf32>, tensor<i1>
  }
  // CHECK: fleet.call "tanh" function 0 (%{{.*}}) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  %y = fleet.call "tanh" function 0 (%last) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  // CHECK: fleet.custom_gradient(%{{.*}}) of(%{{.*}}) :
  %z = fleet.custom_gradient(%y) of(%x) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32> {
  ^backward(%dy: tensor<?x4xf32>):
    fleet.yield %dy : tensor<?x4xf32>
  }
}

// -----

// while (C1)
fleet.func @main {
  %go = fleet.constant 1.0 : tensor<i1>
  // expected-error @below {{must end its region by yielding}}
  %last = fleet.while %go carry(%go) : (tensor<i1>) -> (tensor<i1>) {
  ^round(%a: tensor<i1>):
    fleet.yield %a : tensor<i1>
  }
}

// -----

// while (C2)
fleet.var buffer @more : tensor<i1>
fleet.func @main {
  %go = fleet.constant 1.0 : tensor<i1>
  %last = fleet.while %go carry(%go) : (tensor<i1>) -> (tensor<i1>) {
  ^round(%a: tensor<i1>):
    // expected-error @below {{cannot be part of a 'fleet.while'}}
    %more = fleet.read @more : tensor<i1>
    fleet.yield %a, %more : tensor<i1>, tensor<i1>
  }
}

// -----

// custom_gradient (C1)
fleet.func @main {
  %x = fleet.constant 1.0 : tensor<4xf32>
  // expected-error @below {{needs results and a region's arguments of}}
  %y = fleet.custom_gradient(%x) of(%x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    fleet.yield %x : tensor<4xf32>
  }
}

// -----

// custom_gradient (C2)
fleet.var buffer @last : tensor<4xf32>
fleet.func @main {
  %x = fleet.constant 1.0 : tensor<4xf32>
  %y = fleet.custom_gradient(%x) of(%x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
  ^backward(%dy: tensor<4xf32>):
    // expected-error @below {{cannot be part of a 'fleet.custom_gradient'}}
    fleet.write @last, %dy : tensor<4xf32>
    fleet.yield %dy : tensor<4xf32>
  }
}
