# Writes a C file that holds every file under `folder` as text, for src/jit/sources.h.
function(embed_kernels folder output)
    file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.h ${folder}/*.cl)
    list(LENGTH paths count)
    list(TRANSFORM paths REPLACE ".+" "{\"\\0\", (const char[]){\n#embed \"${folder}/\\0\" suffix(, 0)\n}}")
    list(JOIN paths ",\n" rows)
    file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "jit/sources.h"

const SourceFile SOURCE_FILES[] = {
@rows@};
const size_t SOURCE_FILE_COUNT = @count@;
]])
endfunction()
