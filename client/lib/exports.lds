{
  global: wharf_*;
  local: *;
};
