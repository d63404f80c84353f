// For programs that embed ggml and link to libggml-kiln.so, or to libggml-kiln.a if they link ggml in.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// Pass the result to ggml_backend_register. It is NULL, and the reason has been logged, if Kiln cannot verify the
// program's ggml. With no usable device the registry is empty.
struct ggml_backend_reg *ggml_backend_kiln_reg(void);

#ifdef __cplusplus
}
#endif
