#include "spread.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FAR_PIECES = 256 };

static int outermost(const Tensor *t) { return ggml_n_dims(t) - 1; }

static bool choose_strides(Tensor *t, Spread spread) {
    size_t *nb = t->nb;
    int last = outermost(t);
    if (spread == SPREAD_FAR) {
        if (last == 0 || t->ne[last] > MOST_FAR_PIECES) {
            return false;
        }
        nb[last] = (((size_t)1 << 32) / (t->ne[last] - 1) / (256 * nb[0]) + 1) * 256 * nb[0];
    } else if (spread == SPREAD_REVERSED) {
        nb[3] = nb[1], nb[2] = nb[3] * t->ne[3], nb[1] = nb[2] * t->ne[2];
        return (t->ne[1] > 1) + (t->ne[2] > 1) + (t->ne[3] > 1) > 1;
    } else if (spread == SPREAD_GAPPED) {
        for (int d = 0; d < GGML_MAX_DIMS; d++) {
            nb[d] *= 2;
        }
        return !ggml_is_quantized(t->type);
    } else {
        nb[1] += 3 * nb[0];
        last = 1;
    }
    for (int d = last + 1; d < GGML_MAX_DIMS; d++) {
        nb[d] = nb[d - 1] * (t->ne[d - 1] + (spread == SPREAD_PADDED));
    }
    return true;
}

Tensor *spread_out(struct ggml_context *ctx, Tensor *t, Spread spread) {
    Tensor view = *t;
    if (ggml_is_empty(t) || !choose_strides(&view, spread)) {
        return nullptr;
    }
    view.view_offs = spread == SPREAD_PADDED ? ggml_type_size(t->type) : 0;
    view.view_src = ggml_new_tensor_1d(ctx, GGML_TYPE_I8, (int64_t)(view.view_offs + ggml_nbytes(&view)));
    *t = view;
    return t->view_src;
}

void upload_spread(Tensor *t, const Tensor *dense, Spread spread) {
    if (spread == SPREAD_FAR) {
        int last = outermost(t);
        for (int64_t i = 0; i < t->ne[last]; i++) {
            ggml_backend_tensor_set(t, (char *)dense->data + i * dense->nb[last], i * t->nb[last], dense->nb[last]);
        }
        return;
    }
    size_t size = ggml_nbytes(t->view_src), piece = ggml_type_size(t->type);
    char *image = memset(allocate(size), 0xff, size);
    const char *from = dense->data;
    for (int64_t row = 0; row < ggml_nrows(t); row++) {
        char *to = image + t->view_offs + row % t->ne[1] * t->nb[1] + row / t->ne[1] % t->ne[2] * t->nb[2] +
                   row / t->ne[1] / t->ne[2] * t->nb[3];
        for (int64_t i = 0; i < t->ne[0] / ggml_blck_size(t->type); i++, from += piece) {
            memcpy(to + i * t->nb[0], from, piece);
        }
    }
    ggml_backend_tensor_set(t->view_src, image, 0, size);
    free(image);
}
