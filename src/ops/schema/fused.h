#pragma once

// The kinds of fused node: passes make them, back ends recognise them. A back end that has no
// kernel for one runs its body.

#include <string_view>

#include "ops/schema/operator_id.h"
#include "ops/schema/traits.h"

namespace pellucid::fused {

// Activations of inputs[0]. Any other inputs are scalar constants.

/// 0.5 x (1 + erf(x / sqrt 2))
inline constexpr std::string_view kGelu = "Gelu";
/// 0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))
inline constexpr std::string_view kGeluTanh = "GeluTanh";
/// x sigmoid(x)
inline constexpr std::string_view kSilu = "Silu";
/// x clip(x / 6 + 1 / 2, 0, 1)
inline constexpr std::string_view kHardSwish = "HardSwish";

// A GEMM and its epilogue. body[0] is the Conv, ConvTranspose, MatMul or Gemm. Each later node
// is the only reader of the one before: up to two Adds (a bias, a residual), then up to one
// activation, which has Trait::kFusibleActivation. Whether the shapes suit a kernel is for the back
// end to see when it plans.

inline constexpr std::string_view kConv = "FusedConv";
inline constexpr std::string_view kConvTranspose = "FusedConvTranspose";
inline constexpr std::string_view kMatMul = "FusedMatMul";

/// A depthwise Conv, with the dense Conv before it, the 1 x 1 Conv after it, or both. Each is alone
/// or a kConv, and the only reader of the one before.
inline constexpr std::string_view kConvChain = "ConvChain";

/// Nodes that each compute an element from those at the same place in their inputs: those with
/// Trait::kFusibleElementwise, and BatchNormalization.
inline constexpr std::string_view kElementwise = "Elementwise";

// Quantization.

/// A QuantizeLinear and the DequantizeLinear that undoes it: inputs[0] rounded to the Grid in the
/// attributes (ops/quantized/quantization.h). It may end an epilogue that has no activation but
/// Relu or Clip.
inline constexpr std::string_view kRounding = "Rounding";
/// The same with DynamicQuantizeLinear, and without attributes.
inline constexpr std::string_view kDynamicRounding = "DynamicRounding";

/// A Cast of inputs[0] to a half type, and the Cast back.
inline constexpr std::string_view kFloat16Rounding = "Float16Rounding";
inline constexpr std::string_view kBfloat16Rounding = "Bfloat16Rounding";

/// An int8 GEMM with a float32 result. Either a MatMulInteger or ConvInteger, a Cast and a
/// Mul; or a Conv, MatMul or Gemm after the DequantizeLinears of its factors. That of an int32 bias
/// is among them if its scale is the product of theirs.
inline constexpr std::string_view kQuantizedGemm = "QuantizedProduct";
/// Like kMatMul, for a body[0] of that kind.
inline constexpr std::string_view kQuantizedWithEpilogue = "FusedQuantizedProduct";
/// Either of those two, and the QuantizeLinear of its result.
inline constexpr std::string_view kRequantized = "Requantized";
/// The DequantizeLinear of a residual, and the kQuantizedWithEpilogue or kRequantized that adds it.
inline constexpr std::string_view kQuantizedResidual = "QuantizedResidual";
/// A kRequantized, QLinearConv or QLinearMatMul; then a kQuantizedBinary that adds, a kTable, or
/// both. Each is the only reader of the one before.
inline constexpr std::string_view kIntegerChain = "IntegerChain";

// From int8 to int8. Each QuantizeLinear and DequantizeLinear in these has a Grid.

/// Elementwise nodes whose only variable is inputs[0]. The attribute `table` has their result for
/// each of its 256 bit patterns.
inline constexpr std::string_view kTable = "Table";
/// The DequantizeLinears of both operands; an Add, Sub or Mul; perhaps a Relu or a Clip with
/// constant bounds; and a QuantizeLinear.
inline constexpr std::string_view kQuantizedBinary = "QuantizedBinary";
/// A DequantizeLinear, the mean or the maximum of windows or of whole axes, and a QuantizeLinear.
inline constexpr std::string_view kQuantizedPool = "QuantizedPool";
/// A Concat, after the kTables that make some of its inputs.
inline constexpr std::string_view kQuantizedConcat = "QuantizedConcat";

/// A MatMul or Gemm, after the nodes that make its second input from constants, which a kernel can
/// read as they are: a DequantizeLinear of blocks; or a Cast of halves, a Transpose, or both.
inline constexpr std::string_view kPackedGemm = "PackedProduct";
/// Like kMatMul, for a body[0] that is of that kind, or a MatMulNBits.
inline constexpr std::string_view kPackedWithEpilogue = "FusedPackedProduct";
/// A Gather of the columns of a GEMM's constant weights. Either its body starts with their
/// Transpose, or it reads rows of a matrix that a kPackedGemm transposes.
inline constexpr std::string_view kTiedGather = "TiedGather";

// The kinds below say in attributes what their inputs mean. An attribute that names an input holds
// its position in `inputs`, and is absent where the body has no such term.

/// (x - mean x) / sqrt(variance x + epsilon) * scale + bias, of inputs[0] over the axes from
/// `axis`, which is negative. Attributes: the numbers `axis` and `epsilon`; the inputs `scale` and
/// `bias`.
inline constexpr std::string_view kLayerNorm = "LayerNorm";
/// x / sqrt(mean x^2 + epsilon) * scale + bias, with the same attributes.
inline constexpr std::string_view kRmsNorm = "RmsNorm";

/// softmax(fill(scale * query key + bias) + mask) value, over the last axis, with MatMul's
/// broadcasting. `key` is the first GEMM's right-hand side, so it is transposed already. fill()
/// puts `filler` where `condition` equals `fills_where`. The scores may be reshaped for adding the
/// mask, and back. Attributes: the inputs `query`, `key`, `value`, `bias`, `condition` and `mask`;
/// the numbers `scale`, `filler` and `fills_where`; and `zeroes_nan`, 1 when weights that are NaN,
/// as those of a wholly masked row are, are replaced by zero. With `repeats`, the body first
/// repeats each head of `key` and `value` that many times: they are then [batch, heads, keys,
/// size].
inline constexpr std::string_view kAttention = "Attention";

/// x cosines + concat(-b, a) sines, where a and b are the halves of the last axis of x, which is
/// inputs[0]. Attributes: the inputs `cosines` and `sines`.
inline constexpr std::string_view kRotation = "Rotation";

/// A Mul of inputs[0] by the input `gate`, which has one pixel, then a 1 x 1 Conv or kConv of that.
inline constexpr std::string_view kGatedConv = "GatedConv";

constexpr Trait traits_of(std::string_view kind) {
  if (kind == kGelu || kind == kGeluTanh || kind == kSilu || kind == kHardSwish) {
    return Trait::kFusibleElementwise | Trait::kFusibleActivation;
  }
  const bool rounds = kind == kRounding || kind == kFloat16Rounding || kind == kBfloat16Rounding;
  return rounds ? Trait::kFusibleElementwise : Trait::kNone;
}

/// A kind's key in a back end's table, which tells it from a standard operator of the same name.
constexpr OperatorId id(std::string_view kind) { return {kFusedDomain, kind}; }

}  // namespace pellucid::fused
