-- Forwards each digital mammogram to dicomnode as it arrives. In Orthanc's configuration:
--   "LuaScripts": ["route-to-dicomnode.lua"],
--   "DicomModalities": {"dicomnode": ["MAMMOCAD", "HOST", 11112]},
--   "DicomAssociationCloseDelay": 1
-- The node waits for the association to end before it reports, and Orthanc holds it for 5 s by default.

local MAMMOGRAMS = {
  ["1.2.840.10008.5.1.4.1.1.1.2"] = true,    -- For Presentation
  ["1.2.840.10008.5.1.4.1.1.1.2.1"] = true,  -- For Processing
}

function OnStoredInstance(instanceId, tags)
  if MAMMOGRAMS[tags["SOPClassUID"]] then
    SendToModality(instanceId, "dicomnode")
  end
end
