# The instruction sets that the kernels are compiled for on Arm. See docs/arm.md.

# The later sets add only products of bytes, so their tables name Neon's kernels for all else.
macro(add_byte_kernels name)
  set(own_sources ${kernel_sources})
  set(shared_sources ${kernel_sources})
  list(FILTER own_sources INCLUDE REGEX "/(integer_[^/]*|tables)\\.c$")
  list(REMOVE_ITEM shared_sources ${own_sources})
  compile_kernels(own_sources ${name} ${name} ${ARGN})
  list(TRANSFORM shared_sources REPLACE "^.*/(.*)\\.c$" "ulna_\\1_${name}=ulna_\\1_neon")
  target_compile_definitions(ulna_kernels_${name} PRIVATE ${shared_sources})
endmacro()

if(CMAKE_SIZEOF_VOID_P EQUAL 8)
  # With no frame pointer, bench/pipeline.py knows a spill by its use of the stack pointer.
  add_kernels(neon -fomit-frame-pointer)
  set(dotprod -fomit-frame-pointer -march=armv8.2-a+dotprod+fp16)
  set(i8mm ${dotprod}+i8mm+bf16)
  add_byte_kernels(dotprod ${dotprod})
  add_byte_kernels(i8mm ${i8mm})
  compile_kernels(reduced_sources fp16 neon ${dotprod})
  compile_kernels(reduced_sources bf16 neon ${i8mm})
else()
  # Armv7's Neon flushes subnormals, so GCC gives it float arithmetic only under the first option.
  # The others take back each licence that would change a result in some other way.
  set(floats_on_neon -funsafe-math-optimizations -fno-associative-math -fno-reciprocal-math
                     -fsigned-zeros -ftrapping-math)
  add_kernels(neon -march=armv7-a -mfpu=neon "$<$<C_COMPILER_ID:GNU>:${floats_on_neon}>")
endif()
