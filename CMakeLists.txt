cmake_minimum_required(VERSION 4.4)
project(ggml-kiln VERSION 0.1.0 LANGUAGES C)

if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16)
    message(FATAL_ERROR "Kiln needs GCC 16, not ${CMAKE_C_COMPILER_VERSION}. Set CC to one, in an empty build folder.")
endif()

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow)

find_package(Threads REQUIRED)
find_path(XXHASH_HEADERS xxhash.h REQUIRED)
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)

include(cmake/embed_kernels.cmake)
embed_kernels(${CMAKE_SOURCE_DIR}/kernels ${CMAKE_BINARY_DIR}/kernel_sources.c)

# Everything below the host layer, which the command needs too.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/host/(entry/)?[^/]*$")
add_library(kiln-core STATIC ${core_sources} ${CMAKE_BINARY_DIR}/kernel_sources.c)
target_include_directories(kiln-core PUBLIC src kernels include)
target_include_directories(kiln-core SYSTEM PRIVATE ${XXHASH_HEADERS} ${OPENCL_HEADERS})
target_compile_definitions(kiln-core PUBLIC _GNU_SOURCE KILN_VERSION="${PROJECT_VERSION}")
target_compile_options(kiln-core PUBLIC -fvisibility=hidden)
target_link_libraries(kiln-core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB host_sources CONFIGURE_DEPENDS src/host/*.c)
add_library(kiln-host OBJECT ${host_sources})
target_link_libraries(kiln-host PRIVATE kiln-core)
include(cmake/static_library.cmake)

# Hosts keep pointers into a plug-in that they have unloaded, so it stays mapped.
add_library(ggml-kiln SHARED src/host/entry/plugin.c)
target_link_libraries(ggml-kiln PRIVATE kiln-host kiln-core)
target_link_options(ggml-kiln PRIVATE -Wl,-z,nodelete -Wl,--no-undefined)

add_library(ggml-kiln-preload MODULE cli/preload.c)
target_compile_definitions(ggml-kiln-preload PRIVATE _GNU_SOURCE)
target_link_libraries(ggml-kiln-preload PRIVATE ${CMAKE_DL_LIBS})

# Only the command uses Jansson. It keeps a copy in its own folder, so that the folder can be moved.
find_path(JANSSON_HEADERS jansson.h REQUIRED)
find_library(JANSSON_LIBRARY jansson REQUIRED)
set(jansson_copy ${CMAKE_BINARY_DIR}/libjansson.so.4)
configure_file(${JANSSON_LIBRARY} ${jansson_copy} COPYONLY)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER command_sources EXCLUDE REGEX "/cli/(main|preload)\\.c$")
add_library(kiln-commands STATIC ${command_sources})
target_include_directories(kiln-commands PUBLIC cli)
target_include_directories(kiln-commands SYSTEM PUBLIC ${JANSSON_HEADERS})
target_link_libraries(kiln-commands PUBLIC kiln-core ${jansson_copy})

add_executable(kiln cli/main.c)
target_link_libraries(kiln PRIVATE kiln-commands)

# NVRTC may lie beside these two, as in the archive, or in NVIDIA's package beside the wheel's.
set_target_properties(kiln ggml-kiln PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/../nvidia/cuda_nvrtc/lib")
target_link_options(kiln PRIVATE LINKER:--enable-new-dtags)
target_link_options(ggml-kiln PRIVATE LINKER:--enable-new-dtags)

add_executable(kiln-man-page tools/man_page.c)
target_link_libraries(kiln-man-page PRIVATE kiln-commands)
add_custom_command(OUTPUT kiln.1 COMMAND kiln-man-page > kiln.1 DEPENDS kiln-man-page)
add_custom_target(man-page ALL DEPENDS kiln.1)

include(cmake/install.cmake)

add_executable(kiln-ops-page tools/ops_page.c)
target_link_libraries(kiln-ops-page PRIVATE kiln-core)
add_custom_target(ops-page COMMAND kiln-ops-page > docs/ops.md WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})

if(KILN_TEST_HOST)
    enable_testing()
    add_subdirectory(tests)
endif()
