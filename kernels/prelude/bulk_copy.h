// Hopper's copy engine, and the shared-memory barriers that count its bytes. Addresses and sizes are multiples of 16.

typedef u32 Signal; // the shared address of an 8-byte barrier

INLINE void warp_barrier(void) { __syncwarp(); }

INLINE void init_signal(Signal signal, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(signal), "r"(arrivals) : "memory");
}

// Makes this thread's writes to shared memory, and new signals, visible to the copy engine and to wgmma.
INLINE void publish_shared(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void arrive(Signal signal, bool active) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(signal),
                 "r"((u32)active)
                 : "memory");
}

INLINE void await_signal(Signal signal, u32 parity) {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(signal),
        "r"(parity)
        : "memory");
}

// Data that is read once should not push the rest out of L2.
INLINE u64 cache_policy(bool read_once) {
    u64 policy;
    if (read_once) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    else asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
    return policy;
}

// Counts as one arrival, once the bytes are there.
INLINE void bulk_copy(u32 to, const u8 *from, u32 bytes, Signal signal, bool read_once) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(signal), "l"(cache_policy(read_once))
        : "memory");
}

// Sixteen bytes for each thread. await_older_copies waits for all but the last closed set.
INLINE void start_copy(u32 to, const u8 *from, bool read_once) {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "l"(cache_policy(read_once))
                 : "memory");
}
INLINE void close_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
INLINE void await_older_copies(void) { asm volatile("cp.async.wait_group 1;" ::: "memory"); }

// Brings a share of a range into L2, whoever writes it. A burst would delay the loads that a running launch waits for,
// so this starts late and keeps just under the memory's rate.
INLINE void fetch_slowly(const u8 *range, u32 bytes, u32 share, u32 shares) {
    const u32 piece = 2048, first_cycles = 2000, piece_cycles = 190;
    u32 due = (u32)clock() + first_cycles;
    for (u32 offset = share * piece; offset + piece <= bytes; offset += shares * piece, due += piece_cycles) {
        while ((i32)((u32)clock() - due) < 0) {
        }
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(range + offset), "r"(piece));
    }
}

// A position in a ring of slots, and the parity of the present lap.
typedef struct {
    u32 slot, lap;
} Ring;

INLINE void advance_ring(Ring *ring, u32 slots) {
    if (++ring->slot == slots) ring->slot = 0, ring->lap ^= 1;
}
