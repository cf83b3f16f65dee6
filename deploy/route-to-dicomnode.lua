-- Forwards mammograms and rejection notes to dicomnode, and catches up after either side was down.
-- In Orthanc's configuration:
--   "LuaScripts": ["route-to-dicomnode.lua"],
--   "DicomModalities": {"dicomnode": ["MAMMOCAD", "HOST", 11112]},
--   "LuaHeartBeatPeriod": 1
-- The heartbeat is the script's clock from Orthanc 1.11.1 on. Without it the script keeps time by itself, and Orthanc
-- answers a little more slowly while something waits to be sent.
--
-- What is still to be sent is kept in the file route-to-dicomnode.queue, in Orthanc's IndexDirectory or
-- StorageDirectory. When there is no such file, the route starts from now, and leaves older studies alone.

local MODALITY = "dicomnode"
local QUEUE_FILE = "route-to-dicomnode.queue"
local QUIET = 2              -- seconds, at most, from a study's last instance until it is sent
local LONGEST_REST = 8       -- seconds between tries while the node is down
local LONGEST_DELAY = 3600   -- seconds between tries of an instance that fails by itself
local SOON = 60              -- seconds; without a heartbeat, a later try waits for Orthanc's next event
local NAP = 0.2              -- seconds

local function log(message)
  print("route-to-dicomnode: " .. message)
end

local function get(uri)
  local answer = RestApiGet(uri)
  return answer and ParseJson(answer)
end

-- Returns the ID of a job that sends the instances, or nil.
local function submit(instances)
  local resources = #instances > 0 and DumpJson(instances, true) or "[]"
  local body = '{"Asynchronous": true, "Resources": ' .. resources .. '}'
  local answer = RestApiPost("/modalities/" .. MODALITY .. "/store", body)
  return answer and ParseJson(answer).ID
end


-- What the node uses

local STORAGE = "1.2.840.10008.5.1.4.1.1."
local REJECTION_CODES = {["113001"] = true, ["113037"] = true, ["113038"] = true}

local function shows_a_breast(tags)
  local is_breast = tags.Modality == "MG" or tostring(tags.BodyPartExamined):upper():find("BREAST")
  return is_breast and tags.Manufacturer ~= "dicomnode"  -- the node's own pictures are secondary captures
end

local function is_rejection_note(tags)
  local title = type(tags.ConceptNameCodeSequence) == "table" and tags.ConceptNameCodeSequence[1]
  return title and REJECTION_CODES[title.CodeValue]
end

-- For each SOP class, true or a test of the instance's tags.
local WANTED = {
  [STORAGE .. "1.2"] = true,                -- digital mammogram, for presentation
  [STORAGE .. "1.2.1"] = true,              -- digital mammogram, for processing
  [STORAGE .. "13.1.3"] = true,             -- breast tomosynthesis, which may hold synthetic 2D
  [STORAGE .. "13.1.4"] = true,             -- breast projection, for presentation
  [STORAGE .. "13.1.5"] = true,             -- breast projection, for processing
  [STORAGE .. "1"] = shows_a_breast,        -- CR
  [STORAGE .. "1.1"] = shows_a_breast,      -- DX, for presentation
  [STORAGE .. "1.1.1"] = shows_a_breast,    -- DX, for processing
  [STORAGE .. "7"] = shows_a_breast,        -- secondary capture
  [STORAGE .. "88.59"] = is_rejection_note, -- key object selection
}

local function is_wanted(instance)
  local test = WANTED[RestApiGet("/instances/" .. instance .. "/metadata/SopClassUid") or ""]
  if type(test) ~= "function" then
    return test
  end
  local tags = get("/instances/" .. instance .. "/tags?simplify")
  return not tags or test(tags)  -- in doubt, the node decides
end


-- The queue. Orthanc logs a change in the transaction that stores an instance, so reading that log misses nothing.

local queue = {}   -- entries of {instance, study, failures, due, alone}, oldest first
local queued = {}  -- the same entries, by instance
local last_change, saved_change, queue_path, is_unsaved

local function append(instance, study)
  if not queued[instance] then
    queued[instance] = {instance = instance, study = study, failures = 0, due = 0}
    queue[#queue + 1] = queued[instance]
    is_unsaved = true
  end
end

local function remove(entries)
  for _, entry in ipairs(entries) do
    queued[entry.instance] = nil
  end
  local kept = {}
  for _, entry in ipairs(queue) do
    kept[#kept + 1] = queued[entry.instance]
  end
  queue, is_unsaved = kept, true
end

-- A study is held while it arrives. It then goes over one association, so the node does not report on a part of it.
local function consider(instance)
  if not queued[instance] and is_wanted(instance) then
    local study = (get("/instances/" .. instance .. "/study") or {ID = instance}).ID
    append(instance, study)
    for _, entry in ipairs(queue) do
      if entry.study == study then
        entry.due = math.max(entry.due, os.time() + QUIET)
      end
    end
  end
end

local function read_changes()
  repeat
    local page = get(string.format("/changes?limit=100&since=%d", last_change))
    for _, change in ipairs(page and page.Changes or {}) do
      if change.ChangeType == "NewInstance" then
        consider(change.ID)
      end
      last_change = change.Seq
    end
  until not page or page.Done
end

-- The first line is the last change that was read, and each other line is an instance with its study.
local function save_queue()
  if not queue_path or not (is_unsaved or last_change - saved_change >= 100) then
    return
  end
  local lines = {string.format("%d\n", last_change)}
  for _, entry in ipairs(queue) do
    lines[#lines + 1] = entry.instance .. " " .. entry.study .. "\n"
  end
  local draft = io.open(queue_path .. ".new", "w")
  local is_written = draft and draft:write(table.concat(lines))
  if draft and draft:close() and is_written then
    -- Windows renames nothing onto a file that exists.
    if os.rename(queue_path .. ".new", queue_path)
        or os.remove(queue_path) and os.rename(queue_path .. ".new", queue_path) then
      saved_change, is_unsaved = last_change, false
      return
    end
  end
  log("cannot write " .. queue_path)
end

local function find_queue_path()
  local settings = GetOrthancConfiguration()
  local storage = settings.StorageDirectory or "OrthancStorage"
  for _, folder in ipairs({settings.IndexDirectory or storage, storage}) do
    local path = folder .. "/" .. QUEUE_FILE
    local file = io.open(path, "a")
    if file then
      file:close()
      return path
    end
  end
  log("cannot write to " .. storage .. ", so a restart of Orthanc loses what waits: make it an absolute path")
end

local function load_queue()
  local newest = get("/changes?last").Last
  queue_path = find_queue_path()
  local text = ""
  if queue_path then
    local file = io.open(queue_path)
    text = file:read("*a")
    file:close()
  end
  for instance, study in text:gmatch("\n(%S+) (%S+)") do
    append(instance, study)
  end
  -- A database that was replaced has fewer changes than were read.
  last_change = math.min(tonumber(text:match("^%d+") or newest), newest)
  is_unsaved = true
end


-- Sending: one job at a time, with one study in it

local job, batch  -- the job in progress, and its entries
local outages, resting_until = 0, 0

local function rest()
  outages = outages + 1
  resting_until = os.time() + math.min(2 ^ (outages - 1), LONGEST_REST)
end

local function on_sent()
  if outages > 0 then
    log("the node takes instances again")
  end
  outages = 0
  remove(batch)
end

local function on_failed(details)
  local status = details:match("DIMSE status 0x(%x+)")
  local entry = batch[1]
  if details:find("connecting to AET") then
    rest()
    for _, each in ipairs(queue) do
      each.alone = each.failures > 0
    end
  elseif #batch > 1 then  -- Orthanc does not say which one failed
    for _, each in ipairs(batch) do
      each.alone = true
    end
  elseif status == "C000" then
    log("the node refuses instance " .. entry.instance .. " for good; its console says why")
    remove(batch)
  else
    local is_node_full = status and status:find("^A7")
    entry.alone, entry.failures = true, entry.failures + 1
    entry.due = os.time() + math.min(2 ^ entry.failures, is_node_full and SOON or LONGEST_DELAY)
    log("instance " .. entry.instance .. " was not sent, and will be tried again")
    if is_node_full then
      rest()
    end
  end
end

-- Orthanc tells of most endings by an event, but not of a job that was cancelled before it began.
local function notice_ending(has_succeeded)
  local report = not has_succeeded and (get("/jobs/" .. job) or {State = "Failure"})
  if has_succeeded or report.State == "Success" then
    on_sent()
  elseif report.State == "Failure" then
    on_failed(report.ErrorDetails or "")
  else
    return
  end
  job, batch = nil, nil
end

local function next_batch()
  local now, entries = os.time(), {}
  for _, entry in ipairs(queue) do
    local first = entries[1]
    if entry.due <= now and (not first or not first.alone and not entry.alone and entry.study == first.study) then
      entries[#entries + 1] = entry
    end
  end
  return entries
end

local function deleted_among(entries)
  local deleted = {}
  for _, entry in ipairs(entries) do
    -- The second question tells a deleted instance from a database that does not answer.
    if not RestApiGet("/instances/" .. entry.instance) and RestApiGet("/changes?last") then
      deleted[#deleted + 1] = entry
    end
  end
  return deleted
end

local function send_next()
  while not job and os.time() >= resting_until do
    local entries, instances = next_batch(), {}
    if #entries == 0 then
      return
    end
    for index, entry in ipairs(entries) do
      instances[index] = entry.instance
    end
    job, batch = submit(instances), entries
    if not job then
      local deleted = deleted_among(entries)
      if #deleted > 0 then
        remove(deleted)
      else
        rest()
      end
    end
  end
end


-- Waking up for the next try

local has_heartbeat, is_stopping, wake_up_job

local function is_try_due_soon()
  for _, entry in ipairs(queue) do
    if entry.due <= os.time() + SOON then
      return true
    end
  end
end

local function heartbeat_is_on()
  local major, minor, patch = get("/system").Version:match("^(%d+)%.(%d+)%.(%d+)")
  local is_supported = not major or major * 10000 + minor * 100 + patch >= 11101
  return is_supported and (tonumber(GetOrthancConfiguration().LuaHeartBeatPeriod) or 0) > 0
end

-- Lua has no other timer: it naps, and the end of an empty job calls it again. Orthanc's REST API waits for a running
-- script, so the naps are short. The sleeper must not hold Orthanc's port if Orthanc is killed.
local function wake_up_later()
  local is_started, sleep = pcall(io.popen, "exec sleep " .. NAP .. " 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-")
  if is_started and sleep and sleep:close() then
    wake_up_job = submit({})
  end
end

local function take_stock()
  if not last_change then
    has_heartbeat = heartbeat_is_on()
    load_queue()
  end
  read_changes()
end

local function carry_on(ended_job, has_succeeded)
  take_stock()
  if is_stopping then
    return save_queue()
  end
  if job then
    notice_ending(ended_job == job and has_succeeded)
  end
  send_next()
  save_queue()
  if ended_job == wake_up_job then
    wake_up_job = nil
  end
  if not (job or has_heartbeat or wake_up_job) and is_try_due_soon() then
    wake_up_later()
  end
end


-- Orthanc's callbacks. Those of scripts that were loaded earlier still run.

local function on(name, callback)
  local earlier = _G[name]
  _G[name] = function(...)
    callback(...)
    if earlier then
      earlier(...)
    end
  end
end

on("Initialize", function() carry_on() end)
on("Finalize", function() is_stopping = true end)
on("OnJobSuccess", function(id) carry_on(id, true) end)
on("OnJobFailure", function(id) carry_on(id, false) end)

on("OnHeartBeat", function() carry_on() end)

on("OnStoredInstance", function(instance)
  take_stock()
  consider(instance)  -- one that is stored a second time logs no change
  carry_on()
  if queued[instance] and not (job or has_heartbeat or wake_up_job) then
    -- There is no sleep command, as on Windows. This sends nothing, but its job ends in 5 s, which calls the script.
    SendToModality("", MODALITY)
  end
end)
