// Runs one of oneDNN's generated kernels for a second and a half.
#include <ctime>
#include <oneapi/dnnl/dnnl.hpp>

int main() {
  using Memory = dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto any = [](const Memory::dims& sizes) {
    return Memory::desc(sizes, Memory::data_type::f32, Memory::format_tag::any);
  };
  const dnnl::convolution_forward::primitive_desc plan(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      any({8, 64, 56, 56}), any({64, 64, 3, 3}), any({8, 64, 56, 56}), {1, 1}, {1, 1}, {1, 1});
  const dnnl::convolution_forward convolution(plan);
  const std::unordered_map<int, Memory> arguments = {
      {DNNL_ARG_SRC, {plan.src_desc(), engine}},
      {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine}},
      {DNNL_ARG_DST, {plan.dst_desc(), engine}}};
  while (clock() < 3 * CLOCKS_PER_SEC / 2) convolution.execute(stream, arguments);
}
