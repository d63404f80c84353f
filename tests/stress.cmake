# The runs that look for wrong answers and crashes under stress.

# The plug-in again, with tests/faults/injector.c between it and its drivers. Until a case arms that, it is the same.
add_library(ggml-kiln-faulty MODULE faults/injector.c ${PROJECT_SOURCE_DIR}/src/host/entry/plugin.c)
target_link_libraries(ggml-kiln-faulty PRIVATE kiln-host kiln-core)
target_link_options(ggml-kiln-faulty PRIVATE LINKER:-z,nodelete
    LINKER:--wrap=heap_init,--wrap=allocate_zeroed,--wrap=reserve_items,--wrap=disk_cache_read)
set_target_properties(ggml-kiln-faulty PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(on_faulty --plugin libggml-kiln-faulty.so)
add_suite_run(faults 10 CASES ${on_faulty} fault/*)

set(parsers settings cache trace)
foreach(parser IN LISTS parsers)
    add_executable(fuzz-${parser} EXCLUDE_FROM_ALL fuzz/${parser}.c)
    target_link_libraries(fuzz-${parser} PRIVATE kiln-commands)
endforeach()

# `make sanitize` configures a folder inside the usual one for each sanitizer, with clang. Their runs carry its name as
# a label, and find their kernels compiled by the usual runs.
if(NOT KILN_SANITIZER)
    return()
endif()
set(kernel_cache GGML_KILN_CACHE=${PROJECT_BINARY_DIR}/../kernel-cache)
set_property(TARGET ggml-kiln PROPERTY LINK_OPTIONS "") # It leaves the sanitizer's symbols to the program.
add_custom_target(sanitized DEPENDS kiln-tests ggml-kiln-faulty)

function(add_sanitized_run name)
    add_suite_run(${name} 20 CASES ${on_faulty} --quick ${ARGN}
        ENV LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/driver-leaks.txt
            TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1)
    set_tests_properties(${name} PROPERTIES LABELS ${KILN_SANITIZER})
endfunction()

if(KILN_SANITIZER STREQUAL thread)
    add_sanitized_run(threads field/9-contexts/* backend/threads-* backend/events)
    return()
endif()
add_sanitized_run(field-and-random field/* random/* limit/*)
add_sanitized_run(faults-and-leaks fault/*)

foreach(library kiln-core kiln-commands)
    target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
foreach(parser IN LISTS parsers)
    target_compile_options(fuzz-${parser} PRIVATE -fsanitize=fuzzer)
    target_link_options(fuzz-${parser} PRIVATE -fsanitize=fuzzer)
    add_dependencies(sanitized fuzz-${parser})
    set(corpus ${PROJECT_BINARY_DIR}/corpus/${parser})
    file(COPY fuzz/seeds/${parser}/ DESTINATION ${corpus})
    add_test(NAME fuzz-${parser} COMMAND fuzz-${parser} -seed=1 -runs=5000 ${corpus})
    set_tests_properties(fuzz-${parser} PROPERTIES
        LABELS ${KILN_SANITIZER} ENVIRONMENT GGML_KILN_CACHE=${PROJECT_BINARY_DIR}/fuzzed-cache)
endforeach()
