// RUN: fleet-opt %s -fleet-vectorize-kernels -verify-diagnostics

module {
  module @kernels {
    // expected-error @below {{must hold exactly one 'linalg.generic' to be a kernel}}
    func.func @empty() {
      return
    }
  }
}
