// How much of an adapter's hardware the kernels use.
#pragma once

#include "driver/driver.h"

typedef enum { TIER_BASELINE, TIER_SUBGROUP, TIER_MATRIX, TIER_HOPPER } Tier;

Tier tier_of(const Adapter *adapter);
const char *tier_name(Tier tier);

// Takes away what the higher tiers use.
void limit_tier(Adapter *adapter, Tier highest);

static inline bool has_row_multiply(const Adapter *a) { return a->dpas_width || a->wmma || a->mfma; }
