format: 1
namespace: /sim2real
unit: test
site: bench
simulated: true
versions: {sim2real_ros: 0.2.0, python: 3.11.7, numpy: 2.4.6, onnxruntime: 1.32.0,
  pin: 4.1.0, mujoco: 4.2.0, opencv-python-headless: 5.1.0.95, provider: CPUExecutionProvider,
  processor: x86_64 AMD EPYC avx2 avx512f}
