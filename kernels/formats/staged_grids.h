// Lanes look up unrelated entries, which the cache serves a few at a time. So a product keeps each matrix's table in
// GRID_BYTES of shared memory, in as many interleaved copies as fit. Lanes that use different copies never share a
// bank.

INLINE u32 *staged_grid(u32 format) {
    return (u32 *)(shared_start() + GRIDS_START + GRID_BYTES * (format == FORMAT_0 ? 0 : format == FORMAT_1 ? 1 : 2));
}

// That all the copies of one entry take.
INLINE u32 grid_pitch(u32 entries) { return min(GRID_BYTES / 4 / entries, 32u); }

INLINE u32 staged_grid_word(u32 format, u32 entries, u32 words, u32 index, u32 i) {
    const u32 own_copy = shared_address(staged_grid(format) + lane_index() * words % grid_pitch(entries));
    const uint2 entry = look_up_shared(own_copy, index, 4 * grid_pitch(entries), words);
    return i ? entry.y : entry.x;
}

INLINE void stage_grid(u32 format, const u32 *table, u32 entries, u32 words) {
    const u32 pitch = grid_pitch(entries);
    UNROLLED(round, divide_up(entries * pitch / 4, THREADS)) {
        const u32 n = min(round * THREADS + thread_index(), entries * pitch / 4 - 1);
        u32 four[4];
        UNROLLED(i, 4) four[i] = table[(4 * n + i) / pitch * words + i % words];
        ((uint4 *)staged_grid(format))[n] = make_uint4(four[0], four[1], four[2], four[3]);
    }
}

#define GRID_WORD(name, prefix, index, i)                                                                              \
    staged_grid_word(FORMAT_##name, prefix##_entries, prefix##_entry_words, index, i)
#define STAGE_GRID(name, prefix, its_shape)                                                                            \
    stage_grid(FORMAT_##name, prefix##_table, prefix##_entries, prefix##_entry_words);
