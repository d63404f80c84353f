#include "driver/tier.h"

Tier tier_of(const Adapter *a) {
    if (a->matrix || has_row_multiply(a)) return a->wgmma ? TIER_HOPPER : TIER_MATRIX;
    return a->subgroups || a->subgroup_width ? TIER_SUBGROUP : TIER_BASELINE;
}

const char *tier_name(Tier tier) { return (const char *[]){"baseline", "sub-group", "matrix", "hopper"}[tier]; }

void limit_tier(Adapter *a, Tier highest) {
    if (highest < TIER_HOPPER) a->wgmma = false;
    if (highest < TIER_MATRIX) a->matrix = a->wmma = a->mfma = false, a->dpas_width = 0;
    if (highest < TIER_SUBGROUP) a->subgroups = a->bulk_copy = a->halves = false, a->subgroup_width = a->amd = 0;
}
