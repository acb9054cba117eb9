<?xml version="1.0" encoding="UTF-8"?>
<!-- The nodes load this unless you name a Fast DDS profile of your own.
     They take messages over UDP alone: over shared memory, a subscriber that is frozen or killed
     can block every publisher that writes to it for seconds.
     They announce themselves twice a second: a new process, such as `sim2real stop`, can miss the
     first answer of a real-time node, and would then wait 3 s for the next. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="sim2real_ros" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <!-- A service's reply waits this long for a new client, and not 100 ms. -->
  <data_writer profile_name="service">
    <qos>
      <reliability>
        <kind>RELIABLE</kind>
        <max_blocking_time><sec>0</sec><nanosec>5000000</nanosec></max_blocking_time>
      </reliability>
    </qos>
  </data_writer>
</profiles>
