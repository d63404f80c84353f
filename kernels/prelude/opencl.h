// The kernel language, as OpenCL C 1.2 spells it.

#if HALVES
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

typedef uchar u8;
typedef char i8;
typedef ushort u16;
typedef uint u32;
typedef int i32;
typedef ulong u64;
typedef long i64;
typedef ulong Address;

// Intel's GPU compiler forgets to unroll a function's loops if it then meets a callee for the first time. It reads
// static functions after their callers, and others in order.
#if PTX || AMD || CPU
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE __attribute__((always_inline))
#endif
#define GLOBAL __global
#define LOCAL __local
#define TABLE __constant
#define make_uint2 (uint2)
#define make_uint4 (uint4)
#define make_float2 (float2)
#define make_float4 (float4)

typedef struct {
    LOCAL u8 *shared;
    LOCAL u32 *exchange;
    GLOBAL u8 *b0, *b1, *b2, *b3, *b4, *b5, *b6, *b7;
} Env;

// OpenCL has no device addresses: the top byte names one of the launch's buffers and the rest is an offset.
INLINE GLOBAL u8 *at(Env env, Address address) {
    const u32 slot = (u32)(address >> 56);
    GLOBAL u8 *low = slot & 2 ? (slot & 1 ? env.b3 : env.b2) : (slot & 1 ? env.b1 : env.b0);
    GLOBAL u8 *high = slot & 2 ? (slot & 1 ? env.b7 : env.b6) : (slot & 1 ? env.b5 : env.b4);
    return (slot & 4 ? high : low) + (address & 0xffffffffffffffUL);
}

INLINE u32 shared_address(LOCAL const void *p) { return (u32)(size_t)p; } // for PTX
INLINE u32 thread_index(void) { return (u32)get_local_id(0); }
INLINE u32 group_index(void) { return (u32)get_group_id(0); }
INLINE u32 group_count(void) { return (u32)get_num_groups(0); }
INLINE void group_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }
INLINE float fast_divide(float a, float b) { return a / b; }
INLINE float fast_exp2(float x) { return exp2(x); }
INLINE float2 cosine_and_sine(float angle) { return make_float2(cos(angle), sin(angle)); }
INLINE void await_predecessor(Env env) {}
INLINE void forget_cached(GLOBAL const u8 *any) {}
INLINE void await_without_admitting(Env env) {}
INLINE void publish_to_successor(void) {}
INLINE void work_out(u64 value) {}

#if SUBGROUP_WIDTH && !AMD
#define SUBGROUP_SIZE __attribute__((intel_reqd_sub_group_size(SUBGROUP_WIDTH)))
#else
#define SUBGROUP_SIZE
#endif

// NVIDIA's driver takes longer over an event than a short kernel runs, so kernels time themselves, as in cuda.h.
#if TRACE
INLINE void stamp(GLOBAL u64 *stamps, u32 word, u64 complement, bool stamper) {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
    if (stamper && stamps)
        asm volatile("red.global.max.u64 [%0], %1;" : : "l"((u64)(stamps + word)), "l"(now ^ complement) : "memory");
}

// Any warp may be the last to end. In a large grid that matters little, and all their stamps would slow it.
#define STAMP_PARAMETERS , GLOBAL u64 *stamps, u32 first_stamp
#define STAMPED(call)                                                                                                  \
    stamp(stamps, first_stamp, ~0UL, thread_index() == 0 && STAMPS_START);                                             \
    call;                                                                                                              \
    stamp(stamps, first_stamp + 2, 0,                                                                                  \
          group_count() <= 512 ? thread_index() % 32 == 0 : thread_index() == 0 && STAMPS_END)
#else
#define STAMP_PARAMETERS
#define STAMPED(call) call
#endif

// A local argument is aligned for its element type, hence uint4.
#define KERNEL(Args, body)                                                                                             \
    __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) SUBGROUP_SIZE void KERNEL_NAME(                      \
        const Args args, LOCAL uint4 *shared, GLOBAL u8 *b0, GLOBAL u8 *b1, GLOBAL u8 *b2, GLOBAL u8 *b3,              \
        GLOBAL u8 *b4, GLOBAL u8 *b5, GLOBAL u8 *b6, GLOBAL u8 *b7 STAMP_PARAMETERS) {                                 \
        LOCAL u32 exchange[SUBGROUPS ? 1 : THREADS];                                                                   \
        const Env env = {(LOCAL u8 *)shared, exchange, b0, b1, b2, b3, b4, b5, b6, b7};                                \
        STAMPED(body(&args, env));                                                                                     \
    }
