# libggml-kiln.a holds one object whose only global symbol is ggml_backend_kiln_reg, so that Kiln's inner names cannot
# collide with a program's.
add_library(kiln-linked OBJECT src/host/entry/linked.c)
target_link_libraries(kiln-linked PRIVATE kiln-core)
set(merged ${CMAKE_BINARY_DIR}/ggml-kiln.o)
add_custom_command(OUTPUT ${merged} COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:kiln-linked> $<TARGET_OBJECTS:kiln-host>
            $<TARGET_FILE:kiln-core>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
    DEPENDS kiln-linked kiln-host kiln-core $<TARGET_OBJECTS:kiln-linked> $<TARGET_OBJECTS:kiln-host>)
add_library(ggml-kiln-static STATIC ${merged})
set_target_properties(ggml-kiln-static PROPERTIES OUTPUT_NAME ggml-kiln LINKER_LANGUAGE C)
target_include_directories(ggml-kiln-static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ggml-kiln-static INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})
