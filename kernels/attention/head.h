// Norms and rotates one head, in the registers of HEAD_LANES lanes. Each holds HEAD_PAIRS pairs of elements.
#include "args/heads.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

INLINE u32 job_code(u32 job) { return job == 0 ? JOB_0 : job == 1 ? JOB_1 : JOB_2; }

// Which of a token's positions turns a pair; and the rank of its frequency, from the highest.
INLINE uint2 section_and_rank(const Rotation *r, u32 pair) {
    if (SECTIONS == SECTIONS_NONE) return make_uint2(0u, pair);
    const u32 sector = pair % (r->sections[0] + r->sections[1] + r->sections[2] + r->sections[3]);
    u32 section = SECTIONS == SECTIONS_INTERLEAVED ? 3 : 0, rest = sector;
    UNROLLED(i, 3) {
        if (SECTIONS == SECTIONS_INTERLEAVED) section = sector % 3 == i && sector / 3 < r->sections[i] ? i : section;
        else if (section == i && rest >= r->sections[i]) section++, rest -= r->sections[i];
    }
    return make_uint2(section, SECTIONS == SECTIONS_RESTARTING ? rest : pair);
}

// The cosine and sine for each pair at one token's position. By the whole work-group; a barrier must follow.
INLINE void find_turns(Env env, const Rotation *r, u32 token, LOCAL float2 *turns) {
    if (!((JOB_0 | JOB_1 | JOB_2) & JOB_ROTATES)) return;
    for (u32 pair = thread_index(); pair < r->pairs; pair += THREADS) {
        const uint2 dealt = section_and_rank(r, pair);
        const i32 position = ((GLOBAL const i32 *)at(env, r->positions))[dealt.x * r->tokens + token];
        float angle = (float)position * exp2(r->log2_step * (float)dealt.y);
        if (FACTORS) angle /= ((GLOBAL const float *)at(env, r->factors))[pair];
        const float kept =
            (1 - fmin(1.0f, fmax(0.0f, ((float)pair - r->ramp_start) * r->ramp_slope))) * r->extrapolation;
        angle *= r->frequency_scale * (1 - kept) + kept;
        const float laps = rint(angle * 0.159154943f); // taken off with 2 pi in two floats, to lose nothing
        const float2 turn = cosine_and_sine(fma(laps, 1.74845553e-7f, fma(laps, -6.28318548f, angle)));
        turns[pair] = make_float2(turn.x * r->magnitude, turn.y * r->magnitude);
    }
}

typedef struct {
    float v[2 * HEAD_PAIRS];
    u32 element[2 * HEAD_PAIRS]; // past the head's size for none
} Head;

// The stages of a Hadamard transform that lie across aligned runs of so many lanes.
INLINE float mix_lanes(Env env, u32 lanes, float v) {
    UNROLLED(i, 5) {
        if (1u << i < lanes) v = across(env, v, 1u << i) + (lane_index() >> i & 1 ? -v : v);
    }
    return v;
}

// Hadamard transforms of `length` elements each. Every bit of an element's index is a bit of its lane or its register.
INLINE void mix_head(Env env, u32 length, float *v) {
    SPECIALIZED(bit, 6) {
        if (2 * HEAD_LANES << bit > length) continue;
        UNROLLED(i, 2 * HEAD_PAIRS) {
            const u32 other = i ^ 1u << bit;
            if (other < i || other >= 2 * HEAD_PAIRS) continue;
            const float difference = v[i] - v[other];
            v[i] += v[other], v[other] = difference;
        }
    }
    UNROLLED(i, 2 * HEAD_PAIRS) v[i] = mix_lanes(env, HEAD_LANES, v[i]) * rsqrt((float)length);
}

INLINE void norm_head(Env env, const HeadJob *j, const float *gains, float *v) {
    float squares = 0;
    UNROLLED(i, 2 * HEAD_PAIRS) squares = fma(v[i], v[i], squares);
    const float factor = rsqrt(reduce_lanes(env, SUM, HEAD_LANES, squares) / (float)j->size + j->epsilon);
    UNROLLED(i, 2 * HEAD_PAIRS) v[i] *= factor * gains[i];
}

// Lanes with nothing to do call this too, since it exchanges values.
INLINE Head prepare_head(Env env, const HeadsArgs *a, u32 job, Place place, bool active, LOCAL const float2 *turns) {
    const HeadJob *j = &a->jobs[job];
    const u32 code = job_code(job), rotated = code & JOB_ROTATES ? a->rotation.pairs : 0,
              lane = thread_index() % HEAD_LANES;
    GLOBAL const u8 *source = element_at(env, &j->source, place);
    Head head;
    float gains[2 * HEAD_PAIRS];
    const float factor = code & JOB_SCALES ? load_value(FORMAT_F32, at(env, j->by_token), place.i[2]) : 1;
    UNROLLED(i, 2 * HEAD_PAIRS) {
        const u32 pair = i / 2 * HEAD_LANES + lane;
        head.element[i] = !active ? j->size : HALVES_PAIR && pair < rotated ? pair + i % 2 * rotated : 2 * pair + i % 2;
        if (FIRST_ROTATED && active &&
            head.element[i] < FIRST_ROTATED + 2 * rotated) // the elements before it come next
            head.element[i] += pair < rotated ? FIRST_ROTATED : -2 * rotated;
        const bool exists = head.element[i] < j->size;
        head.v[i] = exists ? load_value(code & 255, source, head.element[i]) : 0;
        gains[i] = exists && code & JOB_GAINS ? load_value(FORMAT_F32, at(env, j->gain), head.element[i]) : 1;
    }
    if (code & JOB_NORMS && !(code & JOB_NORMS_LAST)) norm_head(env, j, gains, head.v);
    UNROLLED(i, HEAD_PAIRS) {
        if (i * HEAD_LANES + lane >= rotated) continue;
        float2 turn = turns[i * HEAD_LANES + lane];
        if (code & JOB_REVERSES) turn.y = -turn.y;
        const float x = head.v[2 * i], y = head.v[2 * i + 1];
        head.v[2 * i] = x * turn.x - y * turn.y, head.v[2 * i + 1] = x * turn.y + y * turn.x;
    }
    if (code & JOB_NORMS_LAST) norm_head(env, j, gains, head.v);
    UNROLLED(i, code & JOB_SCALES ? 2 * HEAD_PAIRS : 0) head.v[i] *= factor;
    if (code >> JOB_MIXED_SHIFT) mix_head(env, 1u << (code >> JOB_MIXED_SHIFT), head.v);
    return head;
}

INLINE i64 result_row(Env env, const HeadsArgs *a, u32 job, u32 token) {
    return job_code(job) & JOB_SCATTERS ? ((GLOBAL const i64 *)at(env, a->jobs[job].by_token))[token] : token;
}

INLINE u32 result_format(u32 job) { return job == 0 ? FORMAT_OF_JOB_0 : job == 1 ? FORMAT_OF_JOB_1 : FORMAT_OF_JOB_2; }

INLINE void store_head(Env env, const HeadsArgs *a, u32 job, Place place, i64 row, const Head *head) {
    const u32 format = result_format(job);
    GLOBAL u8 *result = row_at(env, &a->jobs[job].result, place.i[1], (u32)row, place.i[3]);
    UNROLLED(i, 2 * HEAD_PAIRS) {
        if (head->element[i] < a->jobs[job].size)
            store_dense(format, result + head->element[i] * shape_of(format).bytes, head->v[i]);
    }
}
