# Intel's and AMD's cards, as far as a CPU can stand in for them. test_cards.py and test_compilers.py use the layer.
add_library(opencl-card MODULE opencl_card.c)
target_include_directories(opencl-card SYSTEM PRIVATE ${OPENCL_HEADERS})
target_compile_definitions(opencl-card PRIVATE INSTRUCTIONS_PATH="${CMAKE_CURRENT_SOURCE_DIR}/instructions.h")
target_compile_options(opencl-card PRIVATE -Wno-unused-parameter)
target_link_libraries(opencl-card PRIVATE kiln-core)
