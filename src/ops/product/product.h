// MUL_MAT and MUL_MAT_ID: kernels/product/. product.c describes a fusion as a problem, and matvec.c or tiled.c
// launches it.
#pragma once

#include "args/product.h"
#include "ops/builder.h"

// Expert products are seen as batches of one column, by slot and token.
typedef struct {
    const Fusion *fusion;
    const Node *first;
    u32 count;                        // of matrices
    View weights[MAX_MATRICES];       // a halved product has two
    View results[MAX_MATRICES];       // absent for the second of a gated pair
    View input;                       // of the norm, if there is one
    const Node *norm;                 // may be absent
    const View *gain, *bias, *routes; // likewise
    const View *kept_input;           // likewise: where the norm's result must go as well
    View scales;                      // of the input's columns, if that was handed over with some
    u64 length, tiles, columns, batches;
    u64 slots;       // that are summed, or 1
    u64 choices;     // experts that the fusion ranks, or 0
    u64 band_height; // rows
    u64 slot_bytes;  // of the largest tile
    bool gated, dense, tiled;
    bool unpacked; // the kernel reads the input where it is
} Product;

// True if two products that share an input can run as one launch.
bool products_combine(const Node *a, const Node *b);

// True if a tile multiply can take the product's weights as they are, with its input as halves.
bool takes_halves(const Node *product);

// Bands of all matrices, each padded to a multiple.
u64 product_bands(const Product *p, u64 multiple);

// The constants and arguments that every product kernel takes.
void start_product(Builder *b, const char *kernel, const Product *p, u64 band_multiple, ProductArgs *args);

Routes describe_ids(Builder *b, const Product *p);
Input describe_input(Builder *b, const Product *p, u32 packing);

typedef struct {
    View values, factors;
    View column_of_pair; // absent unless the columns are sorted by expert
    u64 batch_columns, columns;
} PackedInput;

// Packs the input in a launch of its own, into new temporaries. The last three members are given.
bool emit_pack(Builder *b, const Product *p, u32 packing, PackedInput *packed);
Packed describe_packed(Builder *b, const PackedInput *packed);

bool has_aligned_runs(const View *view);

bool emit_matvec(Builder *b, Product *p);
bool emit_narrow_product(Builder *b, const Product *p);
bool emit_tile_product(Builder *b, Product *p);
bool emit_row_product(Builder *b, const Product *p);
bool emit_float_product(Builder *b, const Product *p);
