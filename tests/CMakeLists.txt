# kiln-tests uses only the public headers and libraries of the llama.cpp that is installed in KILN_TEST_HOST.
# Of Kiln itself it reads just the table of ops.
find_package(Threads REQUIRED)
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB suite_sources CONFIGURE_DEPENDS main.c harness/*.c cases/*.c)
add_executable(kiln-tests ${suite_sources})
add_dependencies(kiln-tests ggml-kiln)
set_target_properties(kiln-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(kiln-tests PRIVATE _GNU_SOURCE)
target_include_directories(kiln-tests PRIVATE .)
target_include_directories(kiln-tests SYSTEM PRIVATE ${KILN_TEST_HOST}/include ${CMOCKA_INCLUDE_DIR})
# A table's row leaves out the fields that are zero.
target_compile_options(kiln-tests PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_source_files_properties(harness/reference.c PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(cases/op_table.c PROPERTIES
    INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/src;${PROJECT_SOURCE_DIR}/kernels")

foreach(name llama ggml ggml-cpu ggml-base)
    target_link_libraries(kiln-tests PRIVATE ${KILN_TEST_HOST}/lib/lib${name}.so)
endforeach()
target_link_libraries(kiln-tests PRIVATE ${CMOCKA_LIBRARY} Threads::Threads m)
# The new tags let LD_LIBRARY_PATH come first, for running on another machine. The host finds its own dependencies.
target_link_options(kiln-tests PRIVATE LINKER:--enable-new-dtags LINKER:--allow-shlib-undefined)

set(kernel_cache GGML_KILN_CACHE=${PROJECT_BINARY_DIR}/kernel-cache)
set(narrow GGML_KILN_TEST=width-8) # which Intel's CPU runtime compiles twice as fast as a warp's width

# The device comes from the caller's GGML_KILN_DEVICES. Nearly all the time goes into compiling kernels. `seconds` is a
# rough figure for an empty kernel cache, by which ctest starts the longest runs first.
function(add_suite_run name seconds)
    cmake_parse_arguments(PARSE_ARGV 2 run "" "" "CASES;ENV")
    list(PREPEND run_ENV ${kernel_cache} ${narrow})
    add_test(NAME ${name} COMMAND kiln-tests ${run_CASES})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${run_ENV}" COST ${seconds})
endfunction()

# Together these run every quick case once. The ops and attention, whose lanes exchange the most, get whole warps.
add_suite_run(product 100 CASES --quick product/*)
add_suite_run(fusion 190 CASES --quick fusion/*)
add_suite_run(model 15 CASES --quick model/*)
add_suite_run(random 20 CASES --quick random/*)
add_suite_run(op 170 CASES --quick op/* ENV GGML_KILN_TEST=)
add_suite_run(attention 10 CASES --quick attention/* ENV GGML_KILN_TEST=)
add_suite_run(backend 80
    CASES --quick --skip product/* --skip fusion/* --skip model/* --skip random/* --skip op/* --skip attention/*)

# A portable model of the tile multiply runs the tensor-core kernels on any device. Each variant takes seconds to
# compile, so these cases are chosen to need about twenty.
add_suite_run(matrix 400
    CASES product/q4_K/weight/k512-m48-* product/f16/weight/k512-m48-* # repacked, and dense
          product/q5_0/weight/k576-m64-* product/q5_0/plain/k96-m33-* # a short last tile
          product/q4_K/weight/k4096-m33-* # a split length
          product/f16/batched/keys-prompt
          product/q4_K/routed/*-* product/f16/routed/*-*
          fusion/merged-gate-and-up/q4_K fusion/three-biased-products/* # gated, and three matrices
          fusion/layer/qwen2/q4_0/decode # fresh heads, with the keys whole and split
          attention/f16-f16/d128-h2x4-t1-n5000/* attention/f16-f16/d64-h1x8-t1-n1024/* # one token
          attention/f16-f16/d64-h1x3-t*-n256/* attention/f16-f16/d80-h1x4-* # many rows
          attention/q8_0-f16/d64-h2x4-*
    ENV GGML_KILN_TEST=matrix)

add_suite_run(baseline-tier 45
    CASES --quick op/*norm/* op/soft_max/* op/set_rows/q* op/argsort/* op/recurrence/* op/reduction/*
          op/training/* product/q[46]_K/*/k512-m48-n1,2,*
          product/f16/*/k512-m48-n1,2,* product/*/k576-m64-* product/f16/batched/* attention/*/d64-h3x3-* attention/q*
          fusion/layer/llama/q4_K/decode fusion/layer/qwen3/q8_0/40-tokens fusion/experts/qwen3moe/*
    ENV GGML_KILN_DISABLE=subgroups,matrix)
# These two come last, since they share most of their kernels with the runs above.
add_suite_run(unfused 10
    CASES --quick fusion/layer/llama/q4_K/* fusion/layer/qwen3/* fusion/experts/* fusion/plan-cache/*
    ENV GGML_KILN_DISABLE=fusion,replay)
add_suite_run(forced-repack 10
    CASES --quick product/q4_K/plain/* product/q8_0/plain/* product/q*/batched/* product/q4_K/routed/plain attention/q*
    ENV GGML_KILN_TEST=repack,width-8)

add_test(NAME fusion-saves-launches
    COMMAND ${CMAKE_COMMAND} -DSUITE=$<TARGET_FILE:kiln-tests> -P ${CMAKE_CURRENT_SOURCE_DIR}/count_launches.cmake)
set_tests_properties(fusion-saves-launches PROPERTIES ENVIRONMENT "${kernel_cache};${narrow}")

add_test(NAME ops-page-is-current WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND sh -c "\"$0\" | diff -u docs/ops.md -" $<TARGET_FILE:kiln-ops-page>)

# With a stand-in for NVIDIA's driver, the real NVRTC compiles each card's kernels on a machine without one. The runs
# are skipped unless the loader finds NVRTC, for instance through LD_LIBRARY_PATH.
add_library(cuda-stand-in MODULE stand_in/defaults.c stand_in/libcuda.c)
set_target_properties(cuda-stand-in PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
target_include_directories(cuda-stand-in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(cuda-stand-in PRIVATE -Wno-unused-parameter -fno-lto)

function(add_stand_in_run name capability)
    cmake_parse_arguments(PARSE_ARGV 2 run "" "" "CASES;ENV")
    add_suite_run(${name} 30 CASES ${run_CASES}
        ENV GGML_KILN_DEVICES=cuda GGML_KILN_TEST=no-trial KILN_STAND_IN_CAPABILITY=${capability} ${run_ENV})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda-stand-in>
        SKIP_REGULAR_EXPRESSION "no libnvrtc")
endfunction()

foreach(capability 75 80 90 120)
    add_stand_in_run(nvrtc-sm_${capability} ${capability} CASES --compile-only)
endforeach()
# These two get the same kernels.
add_stand_in_run(nvrtc-sm_86 86 CASES --compile-only --shard 0/2)
add_stand_in_run(nvrtc-sm_89 89 CASES --compile-only --shard 1/2)
add_stand_in_run(failed-module-load 86 CASES backend/failed-module-load ENV KILN_STAND_IN_FAULT=module)
add_stand_in_run(lost-device 86 CASES backend/lost-device ENV KILN_STAND_IN_FAULT=device)

include(stress.cmake)
include(hosts.cmake)

add_subdirectory(cards)
