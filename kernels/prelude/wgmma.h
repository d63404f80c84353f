// Hopper's asynchronous tile multiply. Four warps add 64 x 16 halves from registers, times 16 x `width` halves from
// shared memory, to sums that each warp holds in the order of multiply_fragments.

#define SUMS4(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define SUMS8(i) SUMS4(i), SUMS4(i + 4)
#define SUMS32(i) SUMS8(i), SUMS8(i + 8), SUMS8(i + 16), SUMS8(i + 24)
#define TEN(d) ",%" #d "0,%" #d "1,%" #d "2,%" #d "3,%" #d "4,%" #d "5,%" #d "6,%" #d "7,%" #d "8,%" #d "9"
#define FIRST_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define FIRST_30 FIRST_8 ",%8,%9" TEN(1) TEN(2)
#define FIRST_60 FIRST_30 TEN(3) TEN(4) TEN(5)
#define FIRST_120 FIRST_60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
#define WGMMA_AS(shape, operands, flags, ...)                                                                          \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32" OPERAND_TYPES " {" operands flags:__VA_ARGS__            \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor))
#define WGMMA(shape, operands, ...)                                                                                    \
    do {                                                                                                               \
        if (mode == ADD_COLUMNS) WGMMA_AS(shape, operands, ", 1, 1, 1, 0;", __VA_ARGS__);                              \
        if (mode == SET_COLUMNS) WGMMA_AS(shape, operands, ", 0, 1, 1, 0;", __VA_ARGS__);                              \
        if (mode == ADD_ROWS) WGMMA_AS(shape, operands, ", 1, 1, 1, 1;", __VA_ARGS__);                                 \
    } while (0)

// The right operand lies in lines of 128 swizzled bytes. A line is one column, of which 32 bytes are used; or it is 64
// columns of one row, with the next 64 columns ROW_SLAB_BYTES further on.
enum { ADD_COLUMNS, SET_COLUMNS, ADD_ROWS };
#define ROW_SLAB_BYTES 16384

INLINE void start_multiply(u32 mode, float *c, const u32 *a, u32 address, u32 width) {
    const u32 leading = mode == ADD_ROWS ? ROW_SLAB_BYTES / 16 : 1;
    const u64 descriptor = 1ull << 62 | 64ull << 32 | (leading << 16 | (address & 0x3ffff) >> 4);
    if (width == 16) WGMMA("m64n16k16", FIRST_8 "}, {%8,%9,%10,%11}, %12", SUMS8(0));
    if (width == 32)
        WGMMA("m64n32k16", FIRST_8 ",%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20", SUMS8(0), SUMS8(8));
    if (width == 64) WGMMA("m64n64k16", FIRST_30 ",%30,%31}, {%32,%33,%34,%35}, %36", SUMS32(0));
    if (width == 96)
        WGMMA("m64n96k16", FIRST_30 TEN(3) ",%40,%41,%42,%43,%44,%45,%46,%47}, {%48,%49,%50,%51}, %52", SUMS32(0),
              SUMS8(32), SUMS8(40));
    if (width == 128) WGMMA("m64n128k16", FIRST_60 ",%60,%61,%62,%63}, {%64,%65,%66,%67}, %68", SUMS32(0), SUMS32(32));
    if (width == 256)
        WGMMA("m64n256k16", FIRST_120 ",%120,%121,%122,%123,%124,%125,%126,%127}, {%128,%129,%130,%131}, %132",
              SUMS32(0), SUMS32(32), SUMS32(64), SUMS32(96));
}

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
