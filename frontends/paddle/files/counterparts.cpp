#include "frontends/paddle/files/counterparts.h"

#include <sstream>

namespace fleet::paddle {
namespace {

/// A row has the ops that share a form, and then their operands, their results and their changed
/// attributes, with bars between.
///
///   old>new       an op or an attribute that has another name in Paddle 2
///   Input@name    an operand that is the attribute `name` if it is a constant
///   @             an operand that has no effect
///   -             a result that Fleet does not compute
constexpr const char *kRows = R"(
abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfinv exp expm1 floor | X | Out
lgamma log log10 log1p log2 reciprocal rsqrt sign sin sinh sqrt square tan trunc | X | Out
celu elu gelu log_softmax logsigmoid relu relu6 selu sigmoid silu softmax softplus | X | Out
softsign swish tanh tanh_shrink thresholded_relu hardtanh>brelu hardshrink>hard_shrink | X | Out
hardsigmoid>hard_sigmoid hardswish>hard_swish logical_not bitwise_not mean_all>mean | X | Out
isfinite>isfinite_v2 isinf>isinf_v2 isnan>isnan_v2 assign share_data>assign | X | Out
flatten>flatten_contiguous_range flip cumprod logsumexp p_norm norm | X | Out
channel_shuffle pixel_shuffle pixel_unshuffle meshgrid add_n>sum | X | Out
leaky_relu | X | Out | negative_slope>alpha
mish | X | Out | lambda>threshold
softshrink | X | Out | threshold>lambda
round | X | Out | to_even
pow | X | Out | y>factor
cast | X | Out | dtype>out_dtype
prelu | X Alpha | Out
scale | X ScaleTensor@scale | Out
clip | X Min@min Max@max | Out
dropout | X @ @dropout_prob | Out | mode>dropout_implementation

add>elementwise_add subtract>elementwise_sub multiply>elementwise_mul | X Y | Out
divide>elementwise_div maximum>elementwise_max minimum>elementwise_min | X Y | Out
elementwise_pow floor_divide>elementwise_floordiv remainder>elementwise_mod | X Y | Out
equal not_equal less_than less_equal greater_than greater_equal bmm dot | X Y | Out
logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor | X Y | Out
matmul>matmul_v2 | X Y | Out | transpose_x>trans_x transpose_y>trans_y
linear_v2 | X Y Bias | Out | transpose_weight>trans_y
addmm baddbmm>addmm | Input X Y | Out | alpha>Alpha beta>Beta
einsum | Operands | Out
where | Condition X Y | Out

sum>reduce_sum mean>reduce_mean prod>reduce_prod | X @dim | Out | keepdim>keep_dim dtype>out_dtype
max>reduce_max min>reduce_min | X @dim | Out | keepdim>keep_dim
all>reduce_all any>reduce_any amax>reduce_amax amin>reduce_amin | X | Out | axis>dim keepdim>keep_dim
argmax>arg_max argmin>arg_min cumsum | X @axis | Out
argsort | X | Out Indices
topk>top_k_v2 | X K@k | Out Indices

full>fill_constant | | Out
full_with_tensor>fill_constant | ValueTensor@value ShapeTensor@shape | Out
full_like>fill_any_like | X ValueTensor@value | Out
full_batch_size_like>fill_constant_batch_size_like | Input | Out
full_int_array>assign_value | | Out | value>values
assign_value | @ | Out
arange>range | Start@start End@end Step@step | Out
shape shape64>shape numel>size | Input | Out
reshape>reshape2 | X Shape@shape | Out
transpose>transpose2 | X | Out | perm>axis
squeeze>squeeze2 | X @axes | Out
unsqueeze>unsqueeze2 | X AxesTensor@axes | Out
concat | X @axis | Out
stack unstack | X | Y
unbind | X | Out
split | X SectionsTensorList@sections @axis | Out
split_with_num>split | X @axis | Out
expand>expand_v2 | X Shape@shape | Out
expand_as>expand_as_v2 | X Y | Out
tile | X RepeatTimes@repeat_times | Out
repeat_interleave | X | Out | repeats>Repeats axis>dim
roll | X ShiftsTensor@shifts | Out
tril>tril_triu | X | Out | lower
triu>tril_triu | X | Out
one_hot>one_hot_v2 | X depth_tensor@depth | Out
pad | X @pad_value | Out

slice | Input StartsTensor@starts EndsTensor@ends | Out
strided_slice | Input StartsTensor@starts EndsTensor@ends StridesTensor@strides | Out
set_value | Input StartsTensorList@starts EndsTensorList@ends StepsTensorList@steps | Out
set_value_with_tensor>set_value | Input ValueTensor StartsTensorList@starts EndsTensorList@ends StepsTensorList@steps | Out
gather | X Index Axis@axis | Out
index_select | X Index | Out | axis>dim
gather_nd index_sample | X Index | Out
take_along_axis | Input Index | Result | axis>Axis
put_along_axis | Input Index Value | Result | axis>Axis reduce>Reduce include_self>Include_self
index_put | x indices value | out
scatter | X Ids Updates | Out
scatter_nd_add | X Index Updates | Out

increment | X | Out | value>step
assign_out>assign | X @ | Out
create_array | | Out
array_write>write_to_array | Array X I | Out
array_read>read_from_array slice_array_dense>read_from_array | X I | Out
array_length>lod_array_length array_to_tensor>tensor_array_to_tensor | X | Out

conv2d conv3d depthwise_conv2d conv3d_transpose | Input Filter | Output
conv2d_transpose depthwise_conv2d_transpose | Input Filter @output_size | Output
pool2d | X KernelSize@ksize | Out
pool3d max_pool2d_with_index | X | Out | kernel_size>ksize
batch_norm sync_batch_norm | X Mean Variance Scale Bias | Y
layer_norm group_norm instance_norm | X Scale Bias | Y
nearest_interp>nearest_interp_v2 linear_interp>linear_interp_v2 | X OutSize SizeTensor Scale | Out
bilinear_interp>bilinear_interp_v2 bicubic_interp>bicubic_interp_v2 | X OutSize SizeTensor Scale | Out
trilinear_interp>trilinear_interp_v2 | X OutSize SizeTensor Scale | Out
grid_sample>grid_sampler | X Grid | Output
pad3d | X Paddings@paddings | Out | pad_value>value
prior_box | Input Image | Boxes Variances
box_coder | PriorBox PriorBoxVar TargetBox | OutputBox
yolo_box | X ImgSize | Boxes Scores
multiclass_nms3 | BBoxes Scores RoisNum | Out - NmsRoisNum

embedding>lookup_table_v2 | Ids W | Out | sparse>is_sparse
sequence_mask | X MaxLenTensor@maxlen | Y
rnn | Input PreState WeightList SequenceLength @ | Out - State
crf_decoding | Emission Transition Label Length | ViterbiPath
)";

using Halves = std::pair<std::string, std::string>;

/// The words of a row's next column, each cut at `mark`. Without one, the second half is empty.
std::vector<Halves> nextColumn(std::istream &row, char mark) {
  std::vector<Halves> words;
  for (std::string word; row >> word && word != "|";) {
    const std::size_t cut = word.find(mark);
    words.emplace_back(word.substr(0, cut), cut == std::string::npos ? "" : word.substr(cut + 1));
  }
  return words;
}

std::map<std::string, Counterpart, std::less<>> readRows() {
  std::map<std::string, Counterpart, std::less<>> all;
  std::istringstream rows(kRows);
  for (std::string line; std::getline(rows, line);) {
    std::istringstream row(line);
    const std::vector<Halves> ops = nextColumn(row, '>');
    Counterpart form;
    for (const auto &[input, attribute] : nextColumn(row, '@'))
      form.operands.push_back({input, attribute});
    for (const Halves &result : nextColumn(row, '>')) form.results.push_back(result.first);
    for (const auto &[name, other] : nextColumn(row, '>')) {
      if (other.empty()) {
        form.flags.push_back(name);
      } else {
        form.renamed[name] = other;
      }
    }
    for (const auto &[name, other] : ops) {
      form.type = other.empty() ? name : other;
      all[name] = form;
    }
  }
  return all;
}

}  // namespace

const Counterpart *counterpartOf(std::string_view name) {
  static const auto kAll = readRows();
  const auto found = kAll.find(name);
  return found == kAll.end() ? nullptr : &found->second;
}

}  // namespace fleet::paddle
