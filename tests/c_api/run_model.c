/* A plain C client. It runs a model whose input x is [64, 512], and prints the first value
   of the output y. */

#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

int main(int count, char** arguments) {
  static float values[64 * 512];
  const int64_t shape[] = {64, 512};
  const char *input_name = "x", *output_name = "y";
  OrtEnv* env;
  OrtSession* session;
  OrtMemoryInfo* memory;
  OrtValue *x, *y = NULL;
  float* results;

  for (int i = 0; i < 64 * 512; ++i) values[i] = 1;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "run_model", &env));
  check(api->CreateSession(env, arguments[count - 1], NULL, &session));
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, values, sizeof values, shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  check(api->Run(session, NULL, &input_name, (const OrtValue* const*)&x, 1, &output_name, 1, &y));
  check(api->GetTensorMutableData(y, (void**)&results));
  printf("%g\n", results[0]);
  /* Like many programs, it ends without releasing anything. */
  return 0;
}
