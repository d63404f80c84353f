# The programs that tests/hosts/test_loading.py runs, and the runs on two devices.
add_library(stock-backend MODULE stand_in/stock_backend.c)
add_executable(listing-host stand_in/listing_host.c stand_in/stock_backend.c)
target_link_libraries(listing-host PRIVATE ggml-kiln-static ${KILN_TEST_HOST}/lib/libggml.so)
add_executable(other-ggml stand_in/other_ggml.c)
target_compile_definitions(other-ggml PRIVATE _GNU_SOURCE)
target_link_libraries(other-ggml PRIVATE ${CMAKE_DL_LIBS})
target_link_options(other-ggml PRIVATE -rdynamic LINKER:--no-as-needed ${KILN_TEST_HOST}/lib/libggml.so)
foreach(target stock-backend listing-host other-ggml)
    target_include_directories(${target} SYSTEM PRIVATE ${KILN_TEST_HOST}/include)
    target_link_libraries(${target} PRIVATE ${KILN_TEST_HOST}/lib/libggml-base.so)
    target_link_options(${target} PRIVATE LINKER:--allow-shlib-undefined)
    set_target_properties(${target} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in
        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
endforeach()

add_stand_in_run(peer-copies 86 CASES devices/copy/* ENV KILN_STAND_IN_CARDS=2)
add_stand_in_run(damaged-peer-copies 86 CASES devices/copy/* ENV KILN_STAND_IN_CARDS=2 KILN_STAND_IN_FAULT=peer)
add_stand_in_run(lost-sender 86 CASES devices/lost-sender ENV KILN_STAND_IN_CARDS=2 KILN_STAND_IN_FAULT=device)
set_tests_properties(peer-copies lost-sender PROPERTIES FAIL_REGULAR_EXPRESSION "damaged| [1-9][0-9]* skipped")
set_tests_properties(damaged-peer-copies PROPERTIES PASS_REGULAR_EXPRESSION "arrive damaged.* 2 passed, 0 failed")

# PoCL shows the processor as two devices. `make test` installs it beside the host.
add_suite_run(two-devices 80 CASES --quick devices/*
    ENV OCL_ICD_VENDORS=${KILN_TEST_HOST}/../pocl/etc/OpenCL/vendors GGML_KILN_DEVICES=opencl:cpu "POCL_DEVICES=cpu cpu")
set_tests_properties(two-devices PROPERTIES PASS_REGULAR_EXPRESSION " 6 passed, 0 failed")
