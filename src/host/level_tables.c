#include "host/level_tables.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/os.h"
#include "host/abi.h"

#define LARGEST_BLOCK 256 // in weights, and in bytes

// How to make a block that starts with a chosen entry. Its half factor is one, and all else is zero.
typedef struct {
    u32 entries, width;
    u32 low_byte, high_byte; // of the first index
    float levels_per_unit;   // of what the host decodes
    struct {
        u8 at, value;
    } factor[2];
} Recipe;

// clang-format off
static const Recipe RECIPES[FORMAT_COUNT] = {
    [FORMAT_IQ4_NL]  = {16,   1, 2, 3,  1,          {{1, 0x3c}}},
    [FORMAT_IQ4_XS]  = {16,   1, 8, 9,  -1.0f / 32, {{1, 0x3c}}},
    [FORMAT_IQ1_S]   = {2048, 8, 2, 34, 8,          {{1, 0x3c}}},
    [FORMAT_IQ1_M]   = {2048, 8, 0, 32, 8,          {{53, 0xc0}, {55, 0x30}}},
    [FORMAT_IQ2_XXS] = {256,  8, 2, 3,  8,          {{1, 0x3c}}},
    [FORMAT_IQ2_XS]  = {512,  8, 2, 3,  8,          {{1, 0x3c}}},
    [FORMAT_IQ2_S]   = {1024, 8, 2, 66, 8,          {{1, 0x3c}}},
    [FORMAT_IQ3_XXS] = {256,  4, 2, 3,  4,          {{1, 0x3c}}},
    [FORMAT_IQ3_S]   = {512,  4, 2, 66, 1,          {{1, 0x3c}}},
};
// clang-format on

// A 1-bit grid's levels are 2, 10 and 18.
static u32 levels_in_word(Format format) { return format == FORMAT_IQ1_S || format == FORMAT_IQ1_M ? 8 : 4; }

// In the form that formats/grids.h reads.
static bool add_level(Format format, u32 n, u32 level, u32 *words) {
    if (levels_in_word(format) == 8) {
        words[n / 8] |= level / 8 << (n % 4 * 8 + (n % 8 < 4 ? 3 : 0));
        return level % 8 == 2;
    }
    words[n / 4] |= level << n % 4 * 8;
    return !has_grid(format) || level - format_shape(format)->zero < 64;
}

// False if a value is no level, as it would be if the host's blocks were not what the kernels take them for.
static bool decode_entries(Format format, const HostTypeTraits *traits, u32 *words) {
    const Recipe *recipe = &RECIPES[format];
    const BlockShape *shape = format_shape(format);
    if (traits->weights != shape->weights || traits->bytes != shape->bytes || !traits->to_float) return false;
    alignas(16) u8 block[LARGEST_BLOCK] = {};
    for (size_t i = 0; i < COUNT_OF(recipe->factor); i++) block[recipe->factor[i].at] = recipe->factor[i].value;
    for (u32 entry = 0, n = 0; entry < recipe->entries; entry++) {
        float values[LARGEST_BLOCK];
        block[recipe->low_byte] = (u8)entry, block[recipe->high_byte] = (u8)(entry >> 8);
        traits->to_float(block, values, shape->weights);
        for (u32 i = 0; i < recipe->width; i++, n++) {
            const float steps = values[i] * recipe->levels_per_unit;
            if (steps != rintf(steps) || fabsf(steps) > fminf((float)shape->zero, INT8_MAX) ||
                !add_level(format, n, (u32)(steps + (float)shape->zero), words))
                return false;
        }
    }
    return true;
}

static bool fill_table(Format format, i32 type, LevelTable *table) {
    const u32 count = RECIPES[format].entries * RECIPES[format].width / levels_in_word(format);
    u32 *words = allocate_zeroed(count, sizeof *words);
    if (!words) return false;
    if (decode_entries(format, host.ggml.get_type_traits(type), words)) {
        *table = (LevelTable){words, count};
        return true;
    }
    free(words);
    log_line(LOG_WARNING, "this ggml does not decode %s as expected, so that format stays on the CPU; update Kiln",
             format_name(format));
    return false;
}

bool learn_level_table(Format format, i32 type) {
    static Mutex mutex = MUTEX_INITIALIZER;
    LevelTable *table = format_table(format);
    os_lock(&mutex);
    const bool ok = !RECIPES[format].entries || table->count || fill_table(format, type, table);
    os_unlock(&mutex);
    return ok;
}
