# The instruction sets that the kernels are compiled for on Arm. See docs/arm.md.
if(CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_kernels(neon)
  set(dotprod -march=armv8.2-a+dotprod+fp16)
  set(i8mm ${dotprod}+i8mm+bf16)
  add_kernels(dotprod ${dotprod})
  add_kernels(i8mm ${i8mm})
  compile_kernels(reduced_sources fp16 neon ${dotprod})
  compile_kernels(reduced_sources bf16 neon ${i8mm})
else()
  # Armv7's Neon flushes subnormals, so GCC gives it float arithmetic only under the first option.
  # The others take back each licence that would change a result in some other way.
  set(floats_on_neon -funsafe-math-optimizations -fno-associative-math -fno-reciprocal-math
                     -fsigned-zeros -ftrapping-math)
  add_kernels(neon -march=armv7-a -mfpu=neon "$<$<C_COMPILER_ID:GNU>:${floats_on_neon}>")
endif()
