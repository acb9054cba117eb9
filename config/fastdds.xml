<?xml version="1.0" encoding="UTF-8"?>
<!-- The nodes load this unless you name a Fast DDS profile of your own.
     They take messages over UDP alone: over shared memory, a subscriber that is frozen or killed
     can block every publisher that writes to it for seconds. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="sim2real_ros" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
