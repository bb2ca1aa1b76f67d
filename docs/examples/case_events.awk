# Prints `count` case-management events as JSON Lines, spread over 1 to 28 November 2026.
BEGIN {
  srand(1)
  types = split("opened assigned commented escalated resolved closed", type)
  regions = split("AMER APAC EMEA", region)
  for (n = 0; n < count; n++) {
    # Events arrive up to ten minutes late, so their times are out of order.
    second = int(n * 28 * 86400 / count - rand() * 600)
    if (second < 0) second = 0
    case_number = int(n / 10 + rand() * 1000)
    printf "{\"event_id\":\"e%d\",\"event_type\":\"case.%s\",", n, type[1 + int(rand() * types)]
    printf "\"occurred_at\":\"2026-11-%02dT%02d:%02d:%02dZ\",",
           1 + second / 86400, second / 3600 % 24, second / 60 % 60, second % 60
    printf "\"case_id\":\"C-%d\",\"data\":{\"office\":\"office-%d\",\"region\":\"%s\",",
           case_number, case_number % 50, region[1 + case_number % 50 % regions]
    printf "\"amount\":%d}}\n", rand() * 10000
  }
}
