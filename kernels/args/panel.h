// A panel is 16 columns of 16 values in shared memory, which a row multiply takes: see prelude/row_multiply.h.
#pragma once

#define PANEL 16u
#define PANEL_BYTES(has_unit) ((has_unit) ? 512u : 1024u) // halves for a matrix unit, else F32

#define ROW_PRODUCT_THREADS 128u
#define ATTENTION_ROWS 64u // of a work-group of row_attention
#define VALUE_SLICE 64u    // the elements of a row's result that one of its threads sums
