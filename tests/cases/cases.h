// The families of cases, and the limits that they share.
#pragma once

#include "harness/graph.h"

// For F32 arithmetic that may differ in its order or in the last bits of a library function.
#define F32_LIMIT 1e-10
// The CPU backend computes GELU from an F16 table, and rope's angles by a running product.
#define COARSE_LIMIT 1e-6
// Q and the attention weights are rounded to F16.
#define ATTENTION_LIMIT 2e-5

extern const Type weight_types[7];
// These differ from the others only in how a block is decoded, so they run on fewer shapes.
extern const Type further_types[7];

// Whether the host has this type, and can hold a matrix in it.
bool is_weight_type(Type type);

// For one product. Activations become F16 beside F16 weights, and F16 or 8-bit groups beside quantized ones.
double product_limit(Type weights);

// Hopper rounds the operands of a large F32 product to as many bits as a half has.
double sized_product_limit(Type weights, double multiplies);
// For a result stored as `type`: a few values may round the other way.
double rounding_limit(Type type);

void add_all_cases();
void add_elementwise_cases();
void add_copy_cases();
void add_row_cases();
void add_patch_cases();
void add_gather_cases();
void add_recurrence_cases();
void add_reduction_cases();
void add_training_cases();
void add_declined_cases();
void add_empty_cases();
void add_coverage_cases();
void add_product_cases();
void add_attention_cases();
void add_fusion_cases();
void add_handover_cases();
void add_carried_cases();
void add_layer_cases();
void add_expert_cases();
void add_plan_cache_cases();
void add_random_cases();
void add_repack_cases();
void add_format_cases();
void add_backend_cases();
void add_model_cases();
void add_device_cases();
void add_fault_cases();
void add_limit_cases();
void add_field_memory_cases();
void add_field_shape_cases(); // Last, since it repeats the others.
