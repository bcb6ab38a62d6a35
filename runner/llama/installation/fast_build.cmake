# Shortens the build of llama-server. CMake includes this file after llama.cpp's project() call.
#
# Most of the default build's time goes to parsing the same headers and to optimizing code that runs once. This file
# merges sources into fewer translation units, and lowers the optimization level where inference does not depend on it.
# Sources that it does not name, which include every ggml kernel, the sampler and the tokenizer, keep the Release flags.
# The lists belong to the commit that installer.py pins: files in one unit must not define the same static name.

# A unit's tier is how often its code runs: per token, per request, or at startup and in features that runs do not use.
set(OPTIMIZATION_hot -O2)
set(OPTIMIZATION_warm -O1)
set(OPTIMIZATION_cold -O0)

# Compile the sources of `target` that match the glob patterns in ARGN as one translation unit.
function(merge_sources target tier name)
    get_target_property(source_directory ${target} SOURCE_DIR)
    list(TRANSFORM ARGN REPLACE ".+" "${source_directory}/\\0.cpp" OUTPUT_VARIABLE patterns)
    file(GLOB sources ${patterns})
    set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES HEADER_FILE_ONLY ON)
    list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
    set(unit "${CMAKE_BINARY_DIR}/units/${target}-${name}.${tier}.cpp")
    list(JOIN sources "" content)
    file(CONFIGURE OUTPUT "${unit}" CONTENT "${content}" @ONLY)
    target_sources(${target} PRIVATE "${unit}")
    set_source_files_properties("${unit}" TARGET_DIRECTORY ${target}
        PROPERTIES COMPILE_OPTIONS "${OPTIMIZATION_${tier}};-w")
endfunction()

function(configure_fast_build)
    merge_sources(ggml-base cold tools ggml-backend-meta ggml-opt)
    merge_sources(ggml-base warm gguf gguf)

    set_target_properties(llama PROPERTIES UNITY_BUILD OFF)
    merge_sources(llama hot decoding llama-batch llama-context llama-cparams llama-graph llama-hparams llama-impl
        llama-io llama-kv-cache llama-memory)
    merge_sources(llama warm memory llama-kv-cache-* llama-memory-*)
    merge_sources(llama cold loading llama llama-adapter llama-arch llama-chat llama-mmap llama-model llama-model-*
        llama-quant)
    # An architecture's code only describes the compute graph, which llama.cpp reuses between tokens.
    merge_sources(llama cold models-1 models/[a-f]*)
    merge_sources(llama cold models-2 models/[g-z]*)

    merge_sources(llama-common hot sampling common log ngram-* reasoning-budget sampling speculative)
    merge_sources(llama-common hot parsing chat-peg-parser peg-parser trie unicode)
    merge_sources(llama-common warm json json)
    merge_sources(llama-common warm jinja jinja/caps jinja/lexer jinja/parser jinja/runtime jinja/string)
    merge_sources(llama-common warm jinja-values jinja/value)
    merge_sources(llama-common warm chat chat chat-auto-parser-* chat-diff-analyzer json-schema json-schema-to-grammar)
    merge_sources(llama-common cold parsers parsers/*)
    merge_sources(llama-common cold startup arg console debug download fit hf-cache imatrix-loader llguidance preset
        subproc)

    merge_sources(server-context hot slots server-context server-queue)
    merge_sources(server-context warm requests server-chat server-common server-schema server-stream server-task)
    merge_sources(server-context cold tools server-mcp server-tools)
    merge_sources(llama-server-impl cold routes server server-http server-models)
    merge_sources(cpp-httplib cold http httplib)

    merge_sources(mtmd cold encoders clip mtmd mtmd-audio mtmd-image models/*)
    merge_sources(mtmd cold helper mtmd-helper)
    merge_sources(mtmd cold generation mtmd-helper-gen)

    # The linker keeps the first copy of each template instantiation, so optimized objects must precede the archives.
    foreach(target ggml-cpu ggml-base llama llama-common server-context)
        target_sources(llama-server PRIVATE "$<FILTER:$<TARGET_OBJECTS:${target}>,EXCLUDE,[.]cold[.]cpp>")
    endforeach()
endfunction()

set(CMAKE_OPTIMIZE_DEPENDENCIES ON)  # a static library need not wait for those that it links to
cmake_language(DEFER CALL configure_fast_build)
