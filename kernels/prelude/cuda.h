// The kernel language, as NVRTC spells it.

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
typedef u8 *Address;

#define INLINE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define TABLE static __device__ const __align__(8) // not __constant__, which serves one lane's index at a time
#define INFINITY __uint_as_float(0x7f800000)
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define clz __clz
#define popcount __popc
#define atomic_inc(counter) atomicAdd(counter, 1u)

typedef struct {
    u8 *shared;
    u32 *exchange;
    u64 *stamps;
    u32 admits_late;
    const u32 *args;
    u32 args_bytes;
} Env;

INLINE u8 *at(Env env, Address address) { return address; }
INLINE u32 shared_address(const void *p) { return (u32)__cvta_generic_to_shared(p); }
INLINE u32 thread_index(void) { return threadIdx.x; }
INLINE u32 group_index(void) { return blockIdx.x; }
INLINE u32 group_count(void) { return gridDim.x; }
INLINE void group_barrier(void) { __syncthreads(); }
INLINE float fast_divide(float a, float b) { return __fdividef(a, b); }

INLINE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// For angles within one turn of zero.
INLINE float2 cosine_and_sine(float angle) { return make_float2(__cosf(angle), __sinf(angle)); }

enum { STAMP_STARTED, STAMP_RELEASED, STAMP_ENDED };

// Events between launches would stop them overlapping, so kernels time themselves.
// The first two stamps keep the earliest time, as the largest complement.
INLINE void stamp(Env env, int which) {
#if TRACE
    u64 now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now)::"memory");
    if (threadIdx.x == 0 && env.stamps && (which == STAMP_ENDED ? STAMPS_END : STAMPS_START))
        atomicMax(env.stamps + which, which == STAMP_ENDED ? now : ~now);
#endif
}

// Each launch has its arguments at a new address, so the first use of a line of them waits for the cache. The branch
// keeps these loads, and the work before them, ahead of the wait.
INLINE void warm_arguments(Env env) {
    u32 mixed = 0;
    UNROLLED(i, (env.args_bytes + 63) / 64) mixed += env.args[16 * i];
    if (mixed == 0x9e3779b9) __nanosleep(0);
}

// Here, and not after the wait, where the compiler would move it.
INLINE void work_out(u64 value) { asm volatile("" ::"l"(value)); }

INLINE void admit_successor(void) {
#if DEPENDENT_LAUNCH
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// If the launch admits its successor late, that starts only once this work-group has ended. So it can read early what
// the work-group wrote before publish_to_successor.
INLINE void await_without_admitting(Env env) {
#if DEPENDENT_LAUNCH
    if (!COLD_ARGUMENTS) warm_arguments(env);
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    stamp(env, STAMP_RELEASED);
}

INLINE void publish_to_successor(void) { __threadfence(), __syncthreads(); }

// A kernel may start while its predecessor runs. Until this call it writes nothing, and reads only what no launch in
// flight writes. Every work-group must call it, so that finishing implies that all earlier launches have finished.
INLINE void await_predecessor(Env env) {
    await_without_admitting(env);
    if (env.admits_late) admit_successor();
}

// For reading, before that call, what a launch that has ended wrote: the unit's cache may hold older bytes. Takes any
// address in device memory.
INLINE void forget_cached(const u8 *any) {
#if DEPENDENT_LAUNCH
    asm volatile("{.reg .b16 unused; ld.acquire.gpu.global.u8 unused, [%0];}" ::"l"(any) : "memory");
#endif
}

INLINE u8 *shared_start(void) {
    extern __shared__ __align__(1024) u8 dynamic_shared[];
    return dynamic_shared;
}

// One or two words, from a table that no longer changes. The compiler would take two instructions for the address.
INLINE uint2 look_up_shared(u32 table, u32 index, u32 pitch, u32 words) {
    uint2 entry = make_uint2(0, 0);
    asm("mad.lo.u32 %0, %1, %2, %0;" : "+r"(table) : "r"(index), "r"(pitch));
    if (words == 1) asm("ld.shared.u32 %0, [%1];" : "=r"(entry.x) : "r"(table));
    else asm("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(entry.x), "=r"(entry.y) : "r"(table));
    return entry;
}

INLINE Env enter_kernel(u64 *stamps, u32 admits_late, const void *args, u32 args_bytes) {
    Env env = {shared_start(), 0, stamps, admits_late, (const u32 *)args, args_bytes};
#if !SUBGROUPS
    __shared__ u32 exchange[THREADS];
    env.exchange = exchange;
#endif
    stamp(env, STAMP_STARTED);
    if (!admits_late) admit_successor();
    return env;
}

#if REGISTERS
#define LAUNCH_BOUNDS __maxnreg__(REGISTERS)
#else
#define LAUNCH_BOUNDS __launch_bounds__(THREADS, 1)
#endif

// A launch may set CLUSTER, so that as many consecutive work-groups run together and reach each other's shared memory.
#if CLUSTER > 1
#define CLUSTER_SIZE __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTER_SIZE
#endif

#define KERNEL(Args, body)                                                                                             \
    extern "C" __global__ void CLUSTER_SIZE LAUNCH_BOUNDS KERNEL_NAME(const __grid_constant__ Args args, u64 *stamps,  \
                                                                      u32 admits_late) {                               \
        const Env env = enter_kernel(stamps, admits_late, &args, sizeof args);                                         \
        body(&args, env);                                                                                              \
        stamp(env, STAMP_ENDED);                                                                                       \
    }
