// A router's choice of experts, with a work-group for each token.
#include "common/choice.h"

INLINE void run(const ChoiceArgs *a, Env env) {
    await_predecessor(env);
    rank_experts(a, env, group_index(), (LOCAL Ranking *)env.shared);
    store_choice(a, env, group_index(), (LOCAL Ranking *)env.shared);
}

KERNEL(ChoiceArgs, run)
