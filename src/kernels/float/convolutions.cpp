#include "kernels/float/convolutions.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <int kTile, int kStride, typename Transforms = WinogradTransforms<kTile, kStride>>
constexpr Winograd kSquare{kTile,
                           kStride,
                           Transforms::kSide,
                           Transforms::kFilterSide,
                           Transforms::weights,
                           screen_tiles<kTile, kStride>,
                           Transforms::input,
                           Transforms::output};

template <int kTaps, int kStride, typename Transforms = LineTransforms<kTaps, kStride>>
constexpr WinogradLine kOneAxis{kTaps,
                                kStride,
                                Transforms::kSide,
                                Transforms::kFilterSide,
                                Transforms::weights,
                                Transforms::input,
                                screen_line<kTaps, kStride>,
                                Transforms::output};

}  // namespace

constinit const ConvolutionKernels kConvolutionKernels{
    .squares = {kSquare<2, 1>, kSquare<4, 1>, kSquare<2, 2>, kSquare<4, 2>},
    .lines = {kOneAxis<3, 1>, kOneAxis<4, 1>, kOneAxis<5, 1>, kOneAxis<3, 2>},
    .grouped = grouped,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
