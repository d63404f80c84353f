# For installing llama-cpp-python, which never loads llama.cpp's common library. Building that would double the time.
set(LLAMA_BUILD_COMMON OFF)
