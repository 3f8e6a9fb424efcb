# From `ramspan status --json`, the commands that undo what the faults have left, a line each. With
# none to run, it prints "wait REASON", "lost BYTES" or "whole".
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
  def flaws:
    (select($volume.health != "healthy") | "the volume is \($volume.health)"),
    (select($volume.settled | not) | "the volume is not settled"),
    (select($volume.standby_pid == 0) | "there is no standby"),
    (select($volume.spill.held_bytes > 0) | "the spill is in use"),
    (select(($donors | length) != ($wanted | length)) | "a donor does not run"),
    (select(($volume.donors | length) != ($wanted | length)) | "the volume lists other donors"),
    ($donors[]
      | (select(row.state != "up") | "donor \(.name) is \(row.state)"),
        (select(.lent_bytes != row.held_bytes)
          | "donor \(.name) lends \(.lent_bytes) bytes, and the volume holds \(row.held_bytes)"));
  if $volume.process != "running" then "wait the client is \($volume.process)"
  elif $volume.lost_bytes > 0 then "lost \($volume.lost_bytes)"
  elif [remedies] != [] then remedies
  elif [flaws] != [] then "wait \([flaws] | join("; "))"
  else "whole"
  end
