# From `ramspan status --json`, the commands that undo what the faults have left, a line each.
# $wanted has each donor's address and size.
.volumes[0] as $volume
| [.donors[] | select($wanted[.name] and .process == "running")] as $donors
| def row: $wanted[.name].address as $address | $volume.donors | map(select(.address == $address))[0];
  def remedies:
    $donors[]
    | (select(.state != "lending") | "donor resume \(.name)"),
      (select(.size_bytes != $wanted[.name].size) | "donor resize \(.name) \($wanted[.name].size) --no-wait"),
      (select(.state == "lending" and (row == null or row.state == "leaving"))
        | "add v \($wanted[.name].address) --no-wait");
  def is_whole:
    $volume.health == "healthy" and $volume.settled and $volume.standby_pid > 0
    and ($volume.spill.held_bytes // 0) == 0
    and ($donors | length) == ($wanted | length)
    and ($volume.donors | length) == ($wanted | length)
    and all($donors[]; row.state == "up" and .lent_bytes == row.held_bytes);
  if $volume.process != "running" then "wait"
  elif $volume.lost_bytes > 0 then "lost \($volume.lost_bytes)"
  elif [remedies] != [] then remedies
  elif is_whole then "whole"
  else "wait"
  end
