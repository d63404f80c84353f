# The fusion cases would pass just as well if nothing were fused. This counts a layer's launches in the trace.
function(count_launches result disabled)
    set(trace ${CMAKE_CURRENT_BINARY_DIR}/${result}.csv)
    file(REMOVE ${trace})
    execute_process(
        COMMAND ${CMAKE_COMMAND} -E env GGML_KILN_TRACE=${trace} GGML_KILN_DISABLE=${disabled}
                ${SUITE} fusion/layer/llama/q4_K/decode-past-256
        COMMAND_ERROR_IS_FATAL ANY)
    file(STRINGS ${trace} lines REGEX "^launch,")
    list(LENGTH lines count)
    set(${result} ${count} PARENT_SCOPE)
endfunction()

count_launches(fused "")
count_launches(unfused fusion)
math(EXPR most "${unfused} * 2 / 3")
if(fused EQUAL 0 OR fused GREATER most)
    message(FATAL_ERROR "${fused} launches with fusion and ${unfused} without; wanted between 1 and ${most}")
endif()
