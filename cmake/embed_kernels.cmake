# Writes a C file that holds every file under `folder` as text, for src/jit/sources.h.
function(embed_kernels folder output)
    file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.h ${folder}/*.cl)
    set(definitions "")
    set(rows "")
    foreach(path IN LISTS paths)
        string(MAKE_C_IDENTIFIER "kernel_${path}" symbol)
        string(APPEND definitions
            "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${folder}/${path}\\\"\\n.byte 0\\n.popsection\");\n"
            "extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n")
        string(APPEND rows "    {\"${path}\", ${symbol}},\n")
    endforeach()
    list(LENGTH paths count)
    file(CONFIGURE OUTPUT ${output} @ONLY CONTENT
        "#include \"jit/sources.h\"\n\n@definitions@\nconst SourceFile SOURCE_FILES[] = {\n@rows@};\nconst size_t SOURCE_FILE_COUNT = @count@;\n")
    list(TRANSFORM paths PREPEND ${folder}/)
    set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${paths}")
endfunction()
