#include "cases.h"

const Type weight_types[] = {F32, F16, Q4_0, Q5_0, Q8_0, Q4_K, Q6_K};
const Type further_types[] = {BF16, Q4_1, Q5_1, Q2_K, Q3_K, Q5_K, MXFP4};

bool is_weight_type(Type type) {
    return type == F32 || (ggml_blck_size(type) > 0 && ggml_get_type_traits(type)->to_float);
}

double product_limit(Type weights) {
    return weights == F32 ? F32_LIMIT : weights == F16 ? 2e-6 : weights == BF16 ? 1e-5 : 1e-4;
}

double sized_product_limit(Type weights, double multiplies) {
    return product_limit(weights == F32 && multiplies >= 1 << 26 ? F16 : weights);
}

// The quantized limits let one value be a step off, yet are thirty times below what truncation would cost.
double rounding_limit(Type type) {
    static const double limits[GGML_TYPE_COUNT] = {
        [F32] = F32_LIMIT, [F16] = 1e-6, [Q8_0] = 3e-6, [Q5_0] = 2e-4, [Q5_1] = 2e-4, [Q4_0] = 7e-4, [Q4_1] = 7e-4,
    };
    return limits[type];
}

void add_all_cases() {
    add_elementwise_cases();
    add_copy_cases();
    add_row_cases();
    add_patch_cases();
    add_gather_cases();
    add_recurrence_cases();
    add_reduction_cases();
    add_training_cases();
    add_declined_cases();
    add_empty_cases();
    add_coverage_cases();
    add_product_cases();
    add_attention_cases();
    add_fusion_cases();
    add_handover_cases();
    add_carried_cases();
    add_layer_cases();
    add_expert_cases();
    add_plan_cache_cases();
    add_random_cases();
    add_repack_cases();
    add_format_cases();
    add_backend_cases();
    add_model_cases();
    add_device_cases();
    add_fault_cases();
    add_limit_cases();
    add_field_memory_cases();
    add_field_shape_cases();
}
