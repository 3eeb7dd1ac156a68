// The stand-in for the driver runs sound programs and catches planted faults.

#include <cuda.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <bit>

namespace {

constexpr const char *kPrologue = R"(
.version 7.0
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.entry kernel(.param .u64 data, .param .u64 extra) {
  .reg .b32 %t, %r<4>; .reg .b64 %data, %own, %extra; .reg .pred %p;
  .shared .align 4 .b8 tile[16];
  ld.param.u64 %data, [data];
  ld.param.u64 %extra, [extra];
  mov.u32 %t, %tid.x;
  mad.wide.u32 %own, %t, 4, %data;
)";

class Standin : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    for (CUstream *each : {&main, &side}) cuStreamCreateWithPriority(each, 0, 0);
    cuEventCreate(&event, 0);
    cuMemAlloc(&data, 256);
    cuGraphCreate(&graph, 0);
  }
  void TearDown() override { cuDevicePrimaryCtxRelease(0); }

  /// Runs 64 threads; %own is the address of word %t of `data`.
  void launch(CUstream stream, const char *body, uint64_t extra = 0) {
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    const std::string text = fmt::format("{}{}}}", kPrologue, body);
    cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr);
    cuModuleGetFunction(&kernel, module, "kernel");
    std::array<void *, 2> arguments{&data, &extra};
    cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, stream, arguments.data(), nullptr);
  }

  uint32_t word(int index) {
    uint32_t value = 0;
    cuMemcpyAsync(std::bit_cast<CUdeviceptr>(&value), data + 4 * index, 4, main);
    cuStreamSynchronize(main);
    return value;
  }

  void order(CUstream first, CUstream second) {
    cuEventRecord(event, first);
    cuStreamWaitEvent(second, event, 0);
  }

  void beginCapture(CUgraph into) {
    cuStreamBeginCaptureToGraph(main, into, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED);
  }

  void replay() {
    if (!exec) cuGraphInstantiateWithFlags(&exec, graph, 0);
    cuGraphLaunch(exec, main);
  }

  CUcontext context = nullptr;
  CUstream main = nullptr, side = nullptr;
  CUevent event = nullptr;
  CUdeviceptr data = 0;
  CUgraph graph = nullptr;
  CUgraphExec exec = nullptr;
};

#define EXPECT_VIOLATION(statement, text) EXPECT_EXIT(statement, testing::ExitedWithCode(3), text)

TEST_F(Standin, LanesMeetAtAShuffleAfterABranchPlacedLater) {
  launch(main, R"(
    mov.u32 %r0, %t; setp.eq.u32 %p, %t, 1; @%p bra aside;
    back: shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1; st.global.u32 [%own], %r1; ret;
    aside: mov.u32 %r0, 100; bra back;)");
  EXPECT_EQ(word(0), 100U);
  EXPECT_EQ(word(35), 34U);
}

TEST_F(Standin, ABarrierOrdersTheWarps) {
  launch(main, R"(
    setp.eq.u32 %p, %t, 0; @%p st.shared.u32 [tile], 0; bar.sync 0;
    atom.shared.add.u32 %r0, [tile], %t; bar.sync 0;
    ld.shared.u32 %r0, [tile]; st.global.u32 [%own], %r0;)");
  EXPECT_EQ(word(0), 2016U);
  EXPECT_EQ(word(63), 2016U);
}

TEST_F(Standin, CatchesFaultyKernels) {
  EXPECT_VIOLATION(launch(main, "st.global.u32 [%own+4], 0;"), "offset 256 .* out of bounds");
  EXPECT_VIOLATION(launch(main, "ld.global.v2.u32 {%r0, %r1}, [%data+4];"), "misaligned");
  EXPECT_VIOLATION(launch(main, "st.shared.u32 [tile+16], 0;"), "out of bounds");
  EXPECT_VIOLATION(launch(main, "setp.lt.u32 %p, %t, 5; @%p bra b; bar.sync 0; b: bar.sync 0;"),
                   "not all live threads");
  EXPECT_VIOLATION(launch(main, "add.cc.u32 %r0, %t, %t;"), "add.cc.u32 %r0, %t, %t");
}

TEST_F(Standin, CatchesMisuseOfTheDriver) {
  EXPECT_VIOLATION(cuMemsetD8Async(data + 1, 0, 256, main), "out of bounds");
  EXPECT_VIOLATION((cuCtxSetCurrent(nullptr), word(0)), "no current context");
  EXPECT_VIOLATION((cuStreamDestroy(main), word(0)), "destroyed");
  cuEventRecord(event, side);
  beginCapture(graph);
  EXPECT_VIOLATION(cuStreamWaitEvent(main, event, 0), "outside the capture");
  EXPECT_VIOLATION(cuStreamSynchronize(main), "capturing");
  EXPECT_VIOLATION(word(0), "pageable");
  order(main, side);
  cuMemsetD8Async(data, 0, 4, side);
  EXPECT_VIOLATION(cuStreamEndCapture(main, &graph), "not joined");
}

TEST_F(Standin, StreamsRaceOnlyOnSharedBytesWithNoOrder) {
  launch(side, "st.global.u8 [%own], 1;");
  launch(main, "st.global.u8 [%own+1], 2;");
  EXPECT_VIOLATION(word(9), "race: cuLaunchKernel kernel writes and cuMemcpyAsync");
  order(side, main);
  EXPECT_EQ(word(9), 0xFFFF0201);
  cuMemsetD8Async(data, 0, 256, side);  // The host has waited for the rest.
}

TEST_F(Standin, CatchesAHostThatReusesAStagingBufferTooSoon) {
  void *pinned = nullptr;
  cuMemHostAlloc(&pinned, 4, 0);
  cuMemcpyAsync(data, std::bit_cast<CUdeviceptr>(pinned), 4, main);
  *static_cast<int *>(pinned) = 1;
  EXPECT_VIOLATION(cuStreamSynchronize(main), "race: the host changed");
}

TEST_F(Standin, CatchesARaceBetweenBranchesOfAGraph) {
  beginCapture(graph);
  order(main, side);
  cuMemsetD8Async(data, 0, 8, main);
  launch(side, "ld.global.u32 %r0, [%data+4];");
  order(side, main);
  cuStreamEndCapture(main, &graph);
  EXPECT_VIOLATION(replay(), "race: cuMemsetD8Async 8 writes and cuLaunchKernel kernel reads");
}

TEST_F(Standin, AConditionalNodeRunsOneBody) {
  CUgraphNodeParams params{CU_GRAPH_NODE_TYPE_CONDITIONAL};
  params.conditional = {.type = CU_GRAPH_COND_TYPE_IF, .size = 2, .ctx = context};
  cuGraphConditionalHandleCreate(&params.conditional.handle, graph, context, 0, 0);
  beginCapture(graph);
  launch(main, "ld.global.u32 %r0, [%data]; call.uni cudaGraphSetConditional, (%extra, %r0);",
         params.conditional.handle);
  CUstreamCaptureStatus status{};
  const CUgraphNode *frontier = nullptr;
  size_t count = 0;
  cuStreamGetCaptureInfo(main, &status, nullptr, nullptr, &frontier, nullptr, &count);
  CUgraphNode node = nullptr;
  cuGraphAddNode(&node, graph, frontier, nullptr, count, &params);
  cuStreamUpdateCaptureDependencies(main, &node, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  cuStreamEndCapture(main, &graph);
  for (int branch : {0, 1}) {
    CUgraph body = params.conditional.phGraph_out[branch];
    beginCapture(body);
    cuMemsetD8Async(data, branch, 4, main);
    cuStreamEndCapture(main, &body);
  }
  replay();
  EXPECT_EQ(word(0), 0U);
  replay();
  EXPECT_EQ(word(0), 0x01010101U);
}

}  // namespace
