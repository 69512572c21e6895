// The matrix product `alpha * a @ b + beta * addend` on tensor cores.
//
// Defines: HAS_ADDEND; ADDEND_IS_HALF and OUT_IS_HALF, unless those are float32.

#include "linalg/half_matrices.cl"

#define NAME gemm_tensor_cores
#define EPILOGUE_PARAMETERS MATRICES(const, addend), MATRICES(, out), float alpha, float beta
#define PADDING 0
#define OPEN_COLUMNS(output, count) float4 addends[TURNS];
#define FETCH(i, row) addends[i] = load_elements(ELEMENT(addend, ADDEND_IS_HALF, row, output), ADDEND_IS_HALF, HAS_ADDEND ? count : 0);
#define FINISH(i, row, sums) store_elements(ELEMENT(out, OUT_IS_HALF, row, output), OUT_IS_HALF, alpha * sums + beta * addends[i], count);

#include "linalg/tensor_cores.cl"
