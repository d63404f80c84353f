// Hopper's asynchronous tile multiply. A team of four warps adds 64 x 16 halves, times 16 x `width` halves from shared
// memory, to sums that each warp holds in the order of multiply_fragments.
#include "args/slab_map.h"

// In shared memory an operand lies in lines of 128 swizzled bytes. A line is one row of the left operand or one column
// of the right, of which 32 bytes are used. For ADD_ROWS it is 64 columns of one row, with the next 64 columns
// in the next slab. ADD_SINGLES is ADD_SHARED for eight F32 values, of which it uses as many bits as a half has.
enum { ADD_COLUMNS, ADD_ROWS, ADD_SHARED, SET_SHARED, ADD_SINGLES };

#define SUMS4(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define SUMS8(i) SUMS4(i), SUMS4(i + 4)
#define SUMS32(i) SUMS8(i), SUMS8(i + 8), SUMS8(i + 16), SUMS8(i + 24)
#define TEN(d) ",%" #d "0,%" #d "1,%" #d "2,%" #d "3,%" #d "4,%" #d "5,%" #d "6,%" #d "7,%" #d "8,%" #d "9"
#define FIRST_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define FIRST_30 FIRST_8 ",%8,%9" TEN(1) TEN(2)
#define FIRST_60 FIRST_30 TEN(3) TEN(4) TEN(5)
#define FIRST_120 FIRST_60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
#define OF_HALVES "k16.f32" OPERAND_TYPES
#define WGMMA_AS(n, operands, ...)                                                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n operands                                                       \
                 : __VA_ARGS__                                                                                         \
                 : "l"(right), "l"(left), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))

// The three strings name the sums, the fragment and the right operand, and both shared operands.
#define WGMMA(n, sums, held, shared, ...)                                                                              \
    if (width == n) {                                                                                                  \
        if (mode == ADD_COLUMNS) WGMMA_AS(n, OF_HALVES " {" sums "}, " held ", 1, 1, 1, 0;", __VA_ARGS__);             \
        if (mode == ADD_ROWS) WGMMA_AS(n, OF_HALVES " {" sums "}, " held ", 1, 1, 1, 1;", __VA_ARGS__);                \
        if (mode == ADD_SHARED) WGMMA_AS(n, OF_HALVES " {" sums "}, " shared ", 1, 1, 1, 0, 0;", __VA_ARGS__);         \
        if (mode == SET_SHARED) WGMMA_AS(n, OF_HALVES " {" sums "}, " shared ", 0, 1, 1, 0, 0;", __VA_ARGS__);         \
        if (mode == ADD_SINGLES) WGMMA_AS(n, "k8.f32.tf32.tf32 {" sums "}, " shared ", 1, 1, 1;", __VA_ARGS__);        \
    }

// A place in a slab. The steps through one slab share the work of describing it.
typedef struct {
    u32 slab, offset;
} Lines;

INLINE Lines lines_at(u32 slab, u32 offset) {
    const Lines lines = {slab, offset};
    return lines;
}

INLINE u64 describe_lines(Lines lines, u32 leading) {
    return 1ull << 62 | 64ull << 32 | ((leading << 16 | (lines.slab & 0x3ffff) >> 4) + lines.offset / 16);
}

INLINE void start_wgmma(u32 mode, float *c, const u32 *a, u64 left, u64 right, u32 width){
    WGMMA(16, FIRST_8, "{%10,%11,%12,%13}, %8", "%9, %8", SUMS8(0))
        WGMMA(32, FIRST_8 ",%8,%9,%10,%11,%12,%13,%14,%15", "{%18,%19,%20,%21}, %16", "%17, %16", SUMS8(0), SUMS8(8))
            WGMMA(64, FIRST_30 ",%30,%31", "{%34,%35,%36,%37}, %32", "%33, %32", SUMS32(0))
                WGMMA(96, FIRST_30 TEN(3) ",%40,%41,%42,%43,%44,%45,%46,%47", "{%50,%51,%52,%53}, %48", "%49, %48",
                      SUMS32(0), SUMS8(32), SUMS8(40))
                    WGMMA(128, FIRST_60 ",%60,%61,%62,%63", "{%66,%67,%68,%69}, %64", "%65, %64", SUMS32(0), SUMS32(32))
                        WGMMA(256, FIRST_120 ",%120,%121,%122,%123,%124,%125,%126,%127", "{%130,%131,%132,%133}, %128",
                              "%129, %128", SUMS32(0), SUMS32(32), SUMS32(64), SUMS32(96))}

// The left operand is a fragment in registers.
INLINE void start_multiply(float *c, const u32 *a, Lines right, u32 width) {
    start_wgmma(ADD_COLUMNS, c, a, 0, describe_lines(right, 1), width);
}

INLINE void start_multiply_by_rows(float *c, const u32 *a, Lines right, u32 slab_bytes, u32 width) {
    start_wgmma(ADD_ROWS, c, a, 0, describe_lines(right, slab_bytes / 16), width);
}

INLINE void start_shared_multiply(u32 mode, float *c, Lines left, Lines right, u32 width) {
    const u32 none[4] = {0, 0, 0, 0};
    start_wgmma(mode, c, none, describe_lines(left, 1), describe_lines(right, 1), width);
}

INLINE u32 largest_of_lanes(u32 v) { return __reduce_max_sync(0xffffffffu, v); }

INLINE void open_multiplies(void) { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void close_multiplies(void) { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
INLINE void await_older_multiplies(void) { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }
INLINE void await_all_multiplies(void) { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

// These keep the compiler from moving a register's other uses across the four calls above.
INLINE void pin_float(float *v) { asm volatile("" : "+f"(*v)::"memory"); }
INLINE void pin_word(u32 *v) { asm volatile("" : "+r"(*v)); }

// Four warps that only copy give their registers to those that multiply.
#define yield_registers(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define claim_registers(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

// Barrier `id`, from 1 to 15, opens once so many threads have awaited or passed it.
INLINE void await_threads(u32 id, u32 threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
INLINE void pass_threads(u32 id, u32 threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// The slab of `rows` rows that starts at those coordinates. Counts as one arrival, like bulk_copy.
INLINE void copy_slab(u32 to, const SlabMap *map, uint4 first, u32 rows, Signal signal, bool read_once) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
                 "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%4, %5, %6, %7}], [%2], %8;" ::"r"(to),
                 "l"(map), "r"(signal), "r"(128 * rows), "r"(first.x), "r"(first.y), "r"(first.z), "r"(first.w),
                 "l"(cache_policy(read_once))
                 : "memory");
}

INLINE void cluster_barrier(void) { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// At the same signal of that member of the cluster.
INLINE void arrive_at(u32 member, Signal signal, bool active) {
    asm volatile("{.reg .pred p; .reg .b32 there; setp.ne.b32 p, %2, 0; @p mapa.shared::cluster.u32 there, %0, %1;"
                 " @p mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(signal),
                 "r"(member), "r"((u32)active)
                 : "memory");
}

// A bulk_copy that all members of a cluster make. Each reads one part, and sends it to all.
INLINE void copy_together(u32 to, const u8 *from, u32 bytes, Signal signal, u32 member, u32 members) {
    const u32 part = bytes / members;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %4;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1], %2, [%3], %5;" ::"r"(to + member * part),
                 "l"(from + member * part), "r"(part), "r"(signal), "r"(bytes), "h"((u16)((1 << members) - 1))
                 : "memory");
}

// The same for a slab. The map is for one member's part of its rows, and `first` is where that part starts.
INLINE void copy_slab_together(u32 to, const SlabMap *map, uint4 first, u32 rows, Signal signal, u32 member,
                               u32 members) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
                 "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%4, %5, %6, %7}], [%2], %8;" ::"r"(to + member * (128 * rows / members)),
                 "l"(map), "r"(signal), "r"(128 * rows), "r"(first.x), "r"(first.y), "r"(first.z), "r"(first.w),
                 "h"((u16)((1 << members) - 1))
                 : "memory");
}
