/* Links the runtime, and prints each driver that it finds with its file. */
#include <se_c_api.h>
#include <stdio.h>

int main(void) {
  const SE_ExecutorApiFn* api = SE_GetApi(SE_ABI_MAJOR);
  uint32_t count = 0;
  SE_Status* status = api->Runtime_CountDrivers(&count);
  printf("runtime %s\n", api->Runtime_Version());
  for (uint32_t i = 0; status == NULL && i < count; ++i) {
    SE_DriverInfo info = {.struct_size = sizeof info};
    status = api->Runtime_DescribeDriver(i, &info);
    if (status == NULL && info.code == SE_OK) {
      printf("driver %s %s\n", info.name, info.path);
    }
  }
  if (status == NULL) return 0;
  fprintf(stderr, "%s\n", api->Status_Message(status));
  api->Status_Release(status);
  return 1;
}
